# .ci/run does what `make check` does, with some parts side by side.

NESTED := bench bridge hack test/twin
MODULES := . $(NESTED) test
# The drop-in is generated, so it is checked and never tidied.
CHECKED := $(MODULES) dropin
TARGETS := darwin/arm64 windows/amd64

# What apidiff and test/upgrade compare with.
LAST_RELEASE := 62e9e1412b8e4715f93c55570cefe2a6ced7601e

LINT_VERSION := 2.12.2
HELM_VERSION := 4.2.4

# Tools are kept beside Go's build cache. SCRATCH is this checkout's own place there.
TOOLS := $(shell go env GOCACHE)-tools
SCRATCH := $(TOOLS)/checkout-$(firstword $(shell pwd -P | cksum))
BUILT_HELM := $(TOOLS)/helm-$(HELM_VERSION)/helm
BUILT_LINT := $(TOOLS)/golangci-lint-$(LINT_VERSION)/golangci-lint

# A Helm 4 or a golangci-lint of that version on the PATH is used as it is. Otherwise it is built once.
HELM ?= $(or $(shell helm version --short 2>/dev/null | grep -q '^v4' && command -v helm),$(BUILT_HELM))
LINT := $(or $(shell golangci-lint version 2>/dev/null | grep -q 'version $(LINT_VERSION) ' && command -v golangci-lint),$(BUILT_LINT))
# The linter's cache names files by their paths, so one that is shared reports the findings of another checkout.
LINT_RUN = env GOLANGCI_LINT_CACHE=$(SCRATCH)/lint $(LINT) run --allow-serial-runners --config $(CURDIR)/.golangci.yml

# The local control plane's program has a module of its own, which this unpacks.
IN_PROGRAM := go run -C hack ./inprogram

each = set -e; for module in $(1); do (cd $$module && echo "== $$module: $(2)" && $(2)); done
# The command gets the target in $$system, to pass to env.
each_target = set -e; for target in $(TARGETS); do system="GOOS=$${target%/*} GOARCH=$${target\#*/} CGO_ENABLED=0"; $(1); done

.PHONY: check check-static check-running test test-short test-race test-safe test-simulations test-nested test-e2e test-install test-soak soak
.PHONY: vet lint cross cross-types apidiff apidiff-dropin last-release tidy generate dropin bench

check: check-static test-short test-race check-running

check-static: vet lint cross-types apidiff apidiff-dropin

check-running: test-e2e test-install test-nested test-soak test-safe test-simulations

test:
	go test -timeout 30m ./...

# With these variables a server can be neither started nor built, also in a package that doesn't use testenv.
NO_SERVER := a test that starts a server must call testenv.SkipIfShort
test-short:
	TEST_ASSET_KUBE_APISERVER='$(NO_SERVER)' TEST_ASSET_ETCD='$(NO_SERVER)' VANE_CACHE_DIR=/dev/null go test -short ./...

test-race:
	go test -race -timeout 30m ./...

# The cache without unsafe.
SAFE_TAG := vane_safe
test-safe:
	go test -tags $(SAFE_TAG) ./internal/encoding/...

# These have one goroutine, and run only a fifth of their seeds under the race detector.
test-simulations:
	go test ./internal/replica/sharding -run 'TestNo|TestALongHistory|TestAReplicaThatComesOrGoes'

# go test's cache doesn't notice a change to a file outside the module, which these and the next read.
test-nested:
	@$(call each,$(NESTED),go test -count=1 -timeout 30m ./...)

# The tests in E2E drive programs that they build, where the race detector would see nothing.
# browser needs Chromium on the PATH, or in CHROMIUM. test/install is run by test-install.
E2E := browser chart docs upgrade
test-e2e: $(filter $(BUILT_HELM),$(HELM)) last-release
	cd test && HELM=$(HELM) go test -count=1 -timeout 30m $(addprefix ./,$(E2E))
	cd test && go test -count=1 -race -timeout 30m $$(go list ./... | grep -v $(foreach name,$(E2E) install,-e '/test/$(name)$$' -e '/test/$(name)/'))

test-install:
	.ci/install

test-soak:
	$(MAKE) soak SOAK_DURATION=1m SOAK_SEED=1

# Faults against a real server, with the race detector. test/soak/README.md describes it.
SOAK_DURATION ?= 20m
SOAK_SEED ?= 0
soak:
	go run -C test -race ./soak --duration $(SOAK_DURATION) --seed $(SOAK_SEED)

vet:
	@$(call each,$(CHECKED),go vet ./...)
	go vet -tags $(SAFE_TAG) ./internal/encoding/...
	$(IN_PROGRAM) go vet .

lint: $(filter $(BUILT_LINT),$(LINT))
	@$(call each,$(CHECKED),$(LINT_RUN))
	$(LINT_RUN) --build-tags $(SAFE_TAG) ./internal/encoding/decode/...
	$(IN_PROGRAM) $(LINT_RUN)

# Builds everything for each target. Vet stands in for a build of the tests.
cross:
	@$(call each_target,$(call each,$(MODULES),env $$system go build ./...); $(call each,$(MODULES),env $$system go vet ./...); \
		echo "== control plane: $$system"; $(IN_PROGRAM) env $$system go build -o /dev/null .)

# Type-checks the same code and all that it imports, which is much quicker.
cross-types:
	go build -C hack -o $(SCRATCH)/crosscheck ./crosscheck
	@$(call each_target,$(call each,$(MODULES),env $$system $(SCRATCH)/crosscheck); \
		echo "== control plane: $$system"; $(IN_PROGRAM) env $$system $(SCRATCH)/crosscheck)

# Compares the working tree's API with that of the commit BASE.
BASE ?= $(LAST_RELEASE)
apidiff: last-release
	go build -C hack -o $(SCRATCH)/apicheck ./apicheck
	@set -e; base=$$(mktemp -d); trap 'rm -rf "$$base"' EXIT; \
		git archive -o "$$base/tar" '$(BASE)'; tar -x -f "$$base/tar" -C "$$base"; \
		$(SCRATCH)/apicheck $(if $(filter $(LAST_RELEASE),$(BASE)),-accept hack/apicheck/accepted.txt) "$$base" .; \
		$(SCRATCH)/apicheck "$$base/bridge" bridge

# Compares the drop-in's API with that of the controller-runtime that the bridge requires.
PEER := sigs.k8s.io/controller-runtime
apidiff-dropin:
	go build -C hack -o $(SCRATCH)/apicheck ./apicheck
	go mod download -C bridge $(PEER)
	$(SCRATCH)/apicheck "$$(go list -C bridge -m -f '{{.Dir}}' $(PEER))" dropin

# A shallow clone lacks it.
last-release:
	@git cat-file -e '$(LAST_RELEASE)^{commit}' 2>/dev/null || git fetch origin $(LAST_RELEASE)

tidy:
	@$(call each,$(MODULES),go mod tidy)

generate: dropin
	@$(call each,$(MODULES),go generate ./...)

dropin:
	go run -C hack ./dropin

# Measures everything, and writes docs/reference/performance.md and bench/README.md. TEMPLATES names a file of Pod templates.
bench:
	cd bench && go run . --all --publish .. $(if $(TEMPLATES),--templates $(abspath $(TEMPLATES)))
	cd bench && go run ./replicas --publish ..
	cd bench && go run ./replicas/split --publish ..

$(BUILT_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)

$(BUILT_HELM):
	GOBIN=$(@D) go install helm.sh/helm/v4/cmd/helm@v$(HELM_VERSION)
