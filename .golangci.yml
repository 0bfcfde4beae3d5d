version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, intrange, misspell, nolintlint, unconvert, usestdlibvars, wastedassign]
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling, labelled]
  exclusions:
    rules:
      - {path: _test\.go, linters: [errorlint], text: non-wrapping}
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
