# See docs/releasing.md.
version: 2
project_name: knee

before:
  hooks:
    - sh -c '.ci/notices > THIRD-PARTY-NOTICES'

builds:
  - env: [CGO_ENABLED=0]
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]
    flags: [-trimpath, -buildvcs=true]
    ldflags: ["-s -w -X github.com/knee/knee/internal/cli.release={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - wrap_in_directory: true
    files: [LICENSE, THIRD-PARTY-NOTICES, README*, CHANGELOG*, docs/*]
    format_overrides:
      - goos: windows
        formats: [zip]

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    description: Load tester that finds the load at which a service's latency bends
    maintainer: The knee authors
    license: MIT
    section: net
    contents:
      - {src: LICENSE, dst: /usr/share/doc/knee/copyright}
      - {src: THIRD-PARTY-NOTICES, dst: /usr/share/doc/knee/THIRD-PARTY-NOTICES}
      - {src: docs, dst: /usr/share/doc/knee/docs, type: tree}

checksum:
  name_template: checksums.txt

changelog:
  disable: true

# The files stay in dist/, to be published by hand.
release:
  disable: true
