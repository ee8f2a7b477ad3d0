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
    # Imports go down the layout table of docs/development.md. Each rule denies one row to all but the packages that
    # it names, so a new package can import nothing of ours until it has been given its place.
    depguard:
      rules:
        commands:
          files: [&ours "**/internal/**", "!$test", "!**/internal/{cli,doctor}/**"]
          deny: [{pkg: whymem/internal/cli}, {pkg: whymem/internal/doctor}]
        outlets:
          files: [*ours, "!$test", "!**/internal/{cli,doctor,live,kernel,folder,trial/runner}/**"]
          deny:
            - pkg: whymem/internal/live
            - pkg: whymem/internal/kernel
            - pkg: whymem/internal/folder
            - pkg: whymem/internal/trial/runner
        views:
          files: [*ours, "!$test", "!**/internal/{cli,doctor,live,kernel,folder,trial/runner,view}/**"]
          deny: [{pkg: whymem/internal/view}]
        judgements:
          files: [*ours, "!$test", "!**/internal/{cli,doctor,live,kernel,folder,trial/runner,view,compare,gate,trial,ranks,sizing}/**"]
          deny:
            - pkg: whymem/internal/compare
            - pkg: whymem/internal/gate
            - pkg: whymem/internal/trial
            - pkg: whymem/internal/ranks
            - pkg: whymem/internal/sizing
        diagnosis:
          files: [*ours, "!$test", "!**/internal/{cli,doctor,live,kernel,folder,trial/runner,view,compare,gate,trial,ranks,sizing,diagnose}/**"]
          deny: [{pkg: whymem/internal/diagnose}, {pkg: whymem/internal/ledger}]
        recorder:
          files: [*ours, "!$test", "!**/internal/{cli,doctor,live,kernel,folder,trial/runner,collect,guard,nvml}/**"]
          deny:
            - pkg: whymem/internal/collect
            - pkg: whymem/internal/guard
            - pkg: whymem/internal/nvml
        format:
          files: [*ours, "!$test", "!**/internal/{cli,doctor,live,kernel,folder,trial/runner,view,compare,gate,trial,ranks,sizing,diagnose,ledger,collect,guard,nvml}/**"]
          deny: [{pkg: whymem/internal/record}]
        leaves:
          files:
            - *ours
            - "!$test"
            - "!**/internal/{cli,doctor,live,kernel,folder,trial/runner,view,compare,gate,trial,ranks,sizing}/**"
            - "!**/internal/{diagnose,ledger,collect,guard,nvml,record,launch,limit,remedy}/**"
          deny: [{pkg: whymem/}]
        # What is computed from a recording must not ask the machine.
        pure:
          files: ["**/internal/{view,compare,gate,trial,ranks,sizing,diagnose,ledger,record}/**", "!$test", "!**/trial/runner/**"]
          deny:
            - pkg: whymem/internal/launch
            - pkg: whymem/internal/procfs
            - pkg: whymem/internal/cgroup
            - pkg: whymem/internal/table
            - pkg: whymem/internal/symbols
            - pkg: whymem/internal/install
            - pkg: whymem/probe
  exclusions:
    rules:
      - linters: [errcheck]
        text: 'Error return value of `(fmt\.Fprint(f|ln)?|.*\.Close)` is not checked'

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
