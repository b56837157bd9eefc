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
      # The layers of docs/architecture.md, lowest first. Each lists what it may import from this module.
      rules:
        base:
          files: ["${base-path}/internal/{crew,dial,driver,headroom,machine,option,safetext,splitmix,stats,template,tlsio,units,watch,wire}/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/knee/knee/, desc: "the base knows neither the engine nor a protocol"}]
          allow:
            - github.com/knee/knee/internal/machine
            - github.com/knee/knee/internal/option
            - github.com/knee/knee/internal/safetext
            - github.com/knee/knee/internal/splitmix
            - github.com/knee/knee/internal/stats
            - github.com/knee/knee/internal/tlsio
            - github.com/knee/knee/internal/units
            - github.com/knee/knee/internal/wire
        protocols:
          files: ["${base-path}/protocols/*/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/knee/knee/, desc: "a protocol sees the engine only through internal/wire, and no other protocol"}]
          allow:
            - github.com/knee/knee/internal/dial
            - github.com/knee/knee/internal/option
            - github.com/knee/knee/internal/safetext
            - github.com/knee/knee/internal/splitmix
            - github.com/knee/knee/internal/stats
            - github.com/knee/knee/internal/template
            - github.com/knee/knee/internal/tlsio
            - github.com/knee/knee/internal/units
            - github.com/knee/knee/internal/wire
            - github.com/knee/knee/protocols/internal
            - github.com/knee/knee/protocols/redis/internal
        engine:
          files: ["${base-path}/engine/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/knee/knee/, desc: "the engine knows no protocol, and nothing above itself"}]
          allow:
            - github.com/knee/knee/engine/internal
            - github.com/knee/knee/internal/crew
            - github.com/knee/knee/internal/dial
            - github.com/knee/knee/internal/driver
            - github.com/knee/knee/internal/machine
            - github.com/knee/knee/internal/safetext
            - github.com/knee/knee/internal/stats
            - github.com/knee/knee/internal/tlsio
            - github.com/knee/knee/internal/units
            - github.com/knee/knee/internal/wire
        session:
          files: ["${base-path}/internal/{ramp,session}/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/knee/knee/, desc: "a session knows only the engine"}]
          allow:
            - github.com/knee/knee/engine
            - github.com/knee/knee/internal/ramp
            - github.com/knee/knee/internal/safetext
            - github.com/knee/knee/internal/stats
            - github.com/knee/knee/internal/units
            - github.com/knee/knee/internal/wire
        dashboard:
          files: ["${base-path}/tui/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/knee/knee/, desc: "the dashboard knows no protocol, and sees a run only through its session"}]
          allow:
            - github.com/knee/knee/engine
            - github.com/knee/knee/internal/option
            - github.com/knee/knee/internal/safetext
            - github.com/knee/knee/internal/session
            - github.com/knee/knee/internal/stats
            - github.com/knee/knee/internal/units
            - github.com/knee/knee/tui/internal
        services:
          files: ["!${base-path}/internal/cli/**", "!${base-path}/tui/**", "!${base-path}/main.go", "!$test"]
          deny:
            - {pkg: github.com/knee/knee/internal/cli, desc: it is the top}
            - {pkg: github.com/knee/knee/presets, desc: only internal/cli loads presets}
            - {pkg: github.com/knee/knee/tui, desc: only internal/cli opens a screen}
        list:
          files: ["!${base-path}/protocols/**", "!${base-path}/internal/plan/**", "!$test"]
          deny:
            - {pkg: github.com/knee/knee/protocols, desc: only internal/plan picks a protocol}
        terminal:
          files: ["!${base-path}/tui/**"]
          deny:
            - {pkg: github.com/charmbracelet, desc: the terminal libraries stay inside tui/}
            - {pkg: github.com/NimbleMarkets, desc: the terminal libraries stay inside tui/}
        product:
          files: ["!$test", "!${base-path}/internal/testrig/**"]
          deny:
            - {pkg: github.com/knee/knee/internal/testrig, desc: it is for tests}
            - {pkg: github.com/knee/knee/internal/sim, desc: it is for tests}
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
