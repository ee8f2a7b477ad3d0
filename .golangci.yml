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
    # Data moves one way: collect -> record -> ledger -> diagnose -> view.
    depguard:
      rules:
        record:
          list-mode: lax
          files: ["**/internal/record/**"]
          allow:
            - whymem/internal/limit
            - whymem/internal/record
            - whymem/internal/units
          deny:
            - pkg: whymem/
              desc: the file format depends on neither its writers nor its readers
        ledger:
          list-mode: lax
          files: ["**/internal/ledger/**"]
          deny:
            - pkg: whymem/internal/collect
              desc: &ledger the ledger is computed from the recording alone
            - {pkg: whymem/internal/diagnose, desc: *ledger}
            - {pkg: whymem/internal/view, desc: *ledger}
            - {pkg: whymem/internal/cli, desc: *ledger}
        diagnose:
          list-mode: lax
          files: ["**/internal/diagnose/**"]
          deny:
            - pkg: whymem/internal/collect
              desc: &diagnose diagnosis is a pure function of the recording
            - {pkg: whymem/internal/procfs, desc: *diagnose}
            - {pkg: whymem/internal/launch, desc: *diagnose}
            - {pkg: whymem/internal/view, desc: *diagnose}
            - {pkg: whymem/internal/cli, desc: *diagnose}
        view:
          list-mode: lax
          files: ["**/internal/view/**"]
          deny:
            - pkg: whymem/internal/collect
              desc: &view views only render
            - {pkg: whymem/internal/procfs, desc: *view}
            - {pkg: whymem/internal/launch, desc: *view}
            - {pkg: whymem/internal/cli, desc: *view}
  exclusions:
    rules:
      - linters: [errcheck]
        text: 'Error return value of `(fmt\.Fprint(f|ln)?|.*\.Close)` is not checked'

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
