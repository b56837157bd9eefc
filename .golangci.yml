version: "2"

run:
  tests: true
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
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
      rules:
        engine:
          files: ["**/engine/**", "!$test"]
          deny:
            - {pkg: github.com/knee/knee/protocols, desc: the engine knows no protocol}
            - {pkg: github.com/knee/knee/tui, desc: the engine prints nothing}
            - {pkg: github.com/knee/knee/internal/session, desc: it sits above the engine}
            - {pkg: github.com/knee/knee/internal/plan, desc: it sits above the engine}
        protocols:
          files: ["**/protocols/**", "!$test"]
          deny:
            - {pkg: github.com/knee/knee/engine, desc: a protocol sees only internal/wire}
            - {pkg: github.com/knee/knee/internal/driver, desc: a codec touches no socket}
            - {pkg: github.com/knee/knee/internal/session, desc: a protocol sees only internal/wire}
        contracts:
          files: ["**/internal/{crew,driver,option,stats,wire}/**", "!$test"]
          deny:
            - {pkg: github.com/knee/knee/engine, desc: a contract knows neither side}
            - {pkg: github.com/knee/knee/protocols, desc: a contract knows neither side}
        dashboard:
          files: ["**/tui/**", "!$test"]
          deny:
            - {pkg: github.com/knee/knee/protocols, desc: the dashboard knows no protocol}
            - {pkg: github.com/knee/knee/internal/plan, desc: it would bring the protocols in}
        terminal:
          files: ["!**/tui/**"]
          deny:
            - {pkg: github.com/charmbracelet, desc: the terminal libraries stay inside tui/}
            - {pkg: github.com/NimbleMarkets, desc: the terminal libraries stay inside tui/}
        product:
          files: ["!$test", "!**/testrig/**"]
          deny:
            - {pkg: github.com/knee/knee/internal/testrig, desc: it is for tests}
            - {pkg: github.com/knee/knee/internal/sim, desc: it is for tests}
    misspell:
      ignore-rules: [cancelled]
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
