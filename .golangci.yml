version: "2"

run:
  tests: true
  allow-serial-runners: true

linters:
  default: standard
  disable: [govet] # CI runs go vet itself
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      # Each top-level folder imports only those below it: see docs/architecture.md.
      rules:
        engine:
          files: ["${base-path}/engine/**", "!$test"]
          deny: [{pkg: github.com/knee/knee/protocols}, {pkg: github.com/knee/knee/tui}, {pkg: github.com/knee/knee/presets}, {pkg: github.com/knee/knee/internal}]
        protocols:
          files: ["${base-path}/protocols/**", "!$test"]
          deny: [{pkg: github.com/knee/knee/tui}, {pkg: github.com/knee/knee/presets}, {pkg: github.com/knee/knee/internal}]
        tui:
          files: ["${base-path}/tui/**", "!$test"]
          deny: [{pkg: github.com/knee/knee/protocols}, {pkg: github.com/knee/knee/presets}, {pkg: github.com/knee/knee/internal}]
        presets:
          files: ["${base-path}/presets/**", "!$test"]
          deny: [{pkg: github.com/knee/knee/tui}, {pkg: github.com/knee/knee/internal}]
    forbidigo:
      forbid:
        - {pattern: '^(fmt\.Print.*|log\..*|os\.Std(out|err)|print(ln)?)$', msg: the engine and the protocols print nothing}
    misspell:
      ignore-rules: [cancelled]
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], path-except: "^(engine|protocols)/"}
      - {linters: [forbidigo], path: _test\.go$}

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
