version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nilerr
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    # Imports point one way:
    #
    #   encoding <- cache <- hooks <- control, replica <- observe, webhook <- pkg <- cmd, examples
    #
    # Tests may import anything. The folders of internal/ that no rule names serve all rooms, and import none.
    depguard:
      rules:
        runtime:
          files:
            - "${config-path}/internal/**"
            - "!${config-path}/internal/testing/**"
            - "!$test"
          deny:
            - {pkg: github.com/vane/vane$, desc: the runtime imports nothing public}
            - {pkg: github.com/vane/vane/pkg, desc: the runtime imports nothing public}
        library:
          files:
            - "${config-path}/internal/**"
            - "${config-path}/pkg/**"
            - "${config-path}/vane.go"
            - "!$test"
          deny:
            - {pkg: github.com/vane/vane/cmd, desc: the library imports no program}
            - {pkg: github.com/vane/vane/examples, desc: the library imports no program}
        product:
          files:
            - "${config-path}/internal/**"
            - "${config-path}/pkg/**"
            - "${config-path}/cmd/**"
            - "${config-path}/examples/**"
            - "${config-path}/vane.go"
            - "!${config-path}/internal/testing/**"
            - "!$test"
          deny:
            - {pkg: github.com/vane/vane/internal/testing, desc: it is for tests}
        gomega:
          files: ["${config-path}/internal/**", "${config-path}/pkg/**", "${config-path}/cmd/**", "!${config-path}/pkg/envtest/komega/**"]
          deny: [{pkg: github.com/onsi/gomega, desc: only komega needs it}]
        # Each of these names the folders of internal/ that may import its room.
        encoding:
          files: ["${config-path}/internal/**", "!${config-path}/internal/{encoding,cache,hooks,control,replica,observe,webhook,testing}/**", "!$test"]
          deny: [{pkg: github.com/vane/vane/internal/encoding, desc: imports point one way}]
        cache:
          files: ["${config-path}/internal/**", "!${config-path}/internal/{cache,hooks,control,replica,observe,webhook,testing}/**", "!$test"]
          deny: [{pkg: github.com/vane/vane/internal/cache, desc: imports point one way}]
        hooks:
          files: ["${config-path}/internal/**", "!${config-path}/internal/{hooks,control,replica,observe,webhook,testing}/**", "!$test"]
          deny: [{pkg: github.com/vane/vane/internal/hooks, desc: imports point one way}]
        control:
          files: ["${config-path}/internal/**", "!${config-path}/internal/{control,observe,webhook,testing}/**", "!$test"]
          deny: [{pkg: github.com/vane/vane/internal/control, desc: imports point one way}]
        replica:
          files: ["${config-path}/internal/**", "!${config-path}/internal/{replica,observe,webhook,testing}/**", "!$test"]
          deny: [{pkg: github.com/vane/vane/internal/replica, desc: imports point one way}]
        observe:
          files: ["${config-path}/internal/**", "!${config-path}/internal/{observe,testing}/**", "!$test"]
          deny: [{pkg: github.com/vane/vane/internal/observe, desc: imports point one way}]
        webhook:
          files: ["${config-path}/internal/**", "!${config-path}/internal/{webhook,testing}/**", "!$test"]
          deny: [{pkg: github.com/vane/vane/internal/webhook, desc: imports point one way}]
        localcluster:
          files: ["${config-path}/internal/**", "!${config-path}/internal/{localcluster,testing}/**", "!$test"]
          deny: [{pkg: github.com/vane/vane/internal/localcluster, desc: imports point one way}]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/vane/vane
