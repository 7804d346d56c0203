# CI runs the three parts of `make check`.

NESTED := bench bridge


MODULES := . $(NESTED) test hack
PUBLIC := . bridge
TARGETS := darwin/arm64 windows/amd64

# What apidiff and test/upgrade compare with.
LAST_RELEASE := 62e9e1412b8e4715f93c55570cefe2a6ced7601e

LINT_VERSION := 2.12.2
HELM_VERSION := 4.2.4
APIDIFF_VERSION := 0.0.0-20261121134650-e1094eeca1b5

# Tools are kept beside Go's build cache. SCRATCH is this checkout's own place there.
TOOLS := $(shell go env GOCACHE)-tools
SCRATCH := $(TOOLS)/checkout-$(firstword $(shell pwd -P | cksum))
APIDIFF := $(TOOLS)/apidiff-$(APIDIFF_VERSION)/apidiff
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

.PHONY: check check-static check-running test test-nested test-browser test-chart test-install race vet lint cross cross-types apidiff tidy generate bench soak

check: test check-static check-running

check-static: vet lint cross-types

check-running: test-nested test-browser test-chart test-install race
	$(MAKE) soak SOAK_DURATION=1m SOAK_SEED=1

test:
	go test -timeout 30m ./...

test-nested:
	@$(call each,$(NESTED),go test -timeout 30m ./...)

# It needs Chromium on the PATH, or in CHROMIUM.
test-browser:
	cd test && go test -timeout 30m ./browser

test-chart: $(filter $(BUILT_HELM),$(HELM))
	cd test && HELM=$(HELM) go test -count=1 -timeout 30m ./chart

test-install:
	.ci/install

race:
	go test -race -timeout 30m ./...

# Faults against a real server, with the race detector. docs/soak.md describes it.
SOAK_DURATION ?= 20m
SOAK_SEED ?= 0
soak:
	go run -C test -race ./soak --duration $(SOAK_DURATION) --seed $(SOAK_SEED)

vet:
	@$(call each,$(MODULES),go vet ./...)
	$(IN_PROGRAM) go vet .

lint: $(filter $(BUILT_LINT),$(LINT))
	@$(call each,$(MODULES),$(LINT_RUN))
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

# Compares the working tree with the commit BASE. That is always unpacked in one place, for the sake of the build cache.
apidiff: $(APIDIFF)
	$(if $(BASE),,$(error name the commit to compare with, as in: make apidiff BASE=main))
	rm -rf $(SCRATCH)/base && mkdir -p $(SCRATCH)/base
	git archive -o $(SCRATCH)/base.tar '$(BASE)' && tar -x -f $(SCRATCH)/base.tar -C $(SCRATCH)/base
	go build -C hack -o $(SCRATCH)/apicheck ./apicheck
	@status=0; for module in $(PUBLIC); do \
		[ ! -d $(SCRATCH)/base/$$module ] || $(SCRATCH)/apicheck $(APIDIFF) $(SCRATCH)/base/$$module $$module || status=1; \
	done; exit $$status

tidy:
	@$(call each,$(MODULES),go mod tidy)

generate:
	@$(call each,$(MODULES),go generate ./...)

# Measures everything, and writes docs/performance.md and docs/scaling.md. TEMPLATES names a file of Pod templates.
bench:
	cd bench && go run . --all --docs ../docs $(if $(TEMPLATES),--templates $(abspath $(TEMPLATES)))
	cd bench && go run ./replicas --page ../docs/scaling.md

$(BUILT_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)

$(BUILT_HELM):
	GOBIN=$(@D) go install helm.sh/helm/v4/cmd/helm@v$(HELM_VERSION)

$(APIDIFF):
	GOBIN=$(@D) go install golang.org/x/exp/cmd/apidiff@v$(APIDIFF_VERSION)
