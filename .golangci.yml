version: "2"

run:
  tests: true
  build-tags: [system, gpu, thorough, inherit]

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - gocritic
    - misspell
    - revive
    - unconvert
    - unparam
  settings:
    # A rule for each layer of docs/development.md, with what it may not import.
    depguard:
      rules:
        app:
          files: ["**/internal/app/**", "!$test"]
          deny: [&cli {pkg: whymem/internal/cli}]
        view:
          files: ["**/internal/view/**", "!$test"]
          allow: [whymem/internal/capture/remedy] # for its table
          list-mode: lax
          deny: [*cli, &app {pkg: whymem/internal/app}, &capture {pkg: whymem/internal/capture}, &sys {pkg: whymem/internal/sys}]
        analysis:
          files: ["**/internal/analysis/**", "!$test"]
          deny: [*cli, *app, &view {pkg: whymem/internal/view}, *capture, *sys, {pkg: os}, {pkg: net}]
        capture:
          files: ["**/internal/capture/**", "!$test"]
          allow: [whymem/internal/analysis/trend] # to look closely at whatever could become a finding
          list-mode: lax
          deny: [*cli, *app, *view, &analysis {pkg: whymem/internal/analysis}]
        record:
          files: ["**/internal/record/**", "!$test"]
          deny: [*cli, *app, *view, *analysis, *capture, *sys]
        sys:
          files: ["**/internal/sys/**", "!$test"]
          deny: [*cli, *app, *view, *analysis, *capture]
        leaves:
          files: ["**/internal/{limit,units,scrub,fault}/**", "!$test"]
          allow: [whymem/internal/units]
          list-mode: lax
          deny: [{pkg: whymem/}]
  exclusions:
    rules:
      - linters: [errcheck]
        text: 'Error return value of `(fmt\.Fprint(f|ln)?|.*\.Close)` is not checked'

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
