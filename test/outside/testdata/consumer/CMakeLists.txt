cmake_minimum_required(VERSION 3.16)
project(consumer C)

find_package(tpool 0.1 REQUIRED)
add_executable(app main.c)
target_link_libraries(app PRIVATE tpool::tpool)

add_executable(static-app main.c)
target_link_libraries(static-app PRIVATE tpool::static)

find_package(tpool 99 QUIET)
if(tpool_FOUND)
  message(FATAL_ERROR "the package claims to be version 99")
endif()
