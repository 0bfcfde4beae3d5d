# For add_subdirectory and FetchContent: defines tpool::tpool, the shared library, and tpool::static, as
# find_package(tpool) does. Testing and installing are the Makefile's.
cmake_minimum_required(VERSION 3.16...3.31)

# No VERSION here, or it would become that of a parent project which has none.
project(tpool LANGUAGES C)

find_package(Threads REQUIRED)

file(READ csrc/tpool.h header)
foreach(part MAJOR MINOR PATCH)
  string(REGEX MATCH "#define TPOOL_VERSION_${part} ([0-9]+)" line "${header}")
  set(tpool_VERSION_${part} ${CMAKE_MATCH_1})
endforeach()
set(tpool_VERSION ${tpool_VERSION_MAJOR}.${tpool_VERSION_MINOR}.${tpool_VERSION_PATCH})

file(GLOB sources CONFIGURE_DEPENDS csrc/*.c)

# Users get copies of the public headers, since csrc would put names such as base/list.h on their include path.
foreach(name tpool.h tpool.hpp)
  configure_file(csrc/${name} include/${name} COPYONLY)
endforeach()

add_library(tpool_shared SHARED ${sources})
add_library(tpool_static STATIC ${sources})
add_library(tpool::tpool ALIAS tpool_shared)
add_library(tpool::static ALIAS tpool_static)

foreach(library tpool_shared tpool_static)
  set_target_properties(${library} PROPERTIES
    OUTPUT_NAME tpool
    C_STANDARD 11
    C_STANDARD_REQUIRED ON
    C_EXTENSIONS OFF
    C_VISIBILITY_PRESET hidden
    POSITION_INDEPENDENT_CODE ON
    UNITY_BUILD OFF)
  target_compile_definitions(${library} PRIVATE _GNU_SOURCE)
  # BEFORE, so that a parent's include_directories cannot shadow the library's own headers.
  target_include_directories(${library} BEFORE PRIVATE csrc INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
  target_link_libraries(${library} PRIVATE Threads::Threads)
  if(NOT APPLE)
    target_compile_options(${library} PRIVATE -fno-semantic-interposition)
  endif()
  if(NOT CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
    set_target_properties(${library} PROPERTIES EXCLUDE_FROM_ALL ON) # built only if something links it
  endif()
endforeach()

set_target_properties(tpool_shared PROPERTIES VERSION ${tpool_VERSION} SOVERSION ${tpool_VERSION_MAJOR})
target_compile_definitions(tpool_shared PRIVATE TPOOL_STATIC_TLS)

# The threads of an executor that was only released may outlive a dlclose, so their code must too. macOS has no
# such flag, but never unloads a library that has thread-local variables.
if(NOT APPLE)
  target_link_options(tpool_shared PRIVATE LINKER:-z,nodelete)
endif()
