SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.ONESHELL:
.SILENT:
.DEFAULT_GOAL := build
# Tests and benchmarks measure real processes, so nothing may run beside them.
.NOTPARALLEL:

export CGO_ENABLED := 0

# Each sets a shell variable, creating the pinned environment on first use.
need_tools = tools=$$(scripts/cache.py tools)/bin
need_cases = python=$$(scripts/cache.py cases)/bin/python
define need_zig
$(need_tools)
ZIG=$$("$$tools/python" -c 'import ziglang; print(ziglang.__path__[0])')/zig
export ZIG
endef

overhead = scripts/overhead --python "$$python" --runs $(or $(RUNS),5) --max $(or $(MAX),1.05) $(if $(JOB),--job $(JOB)) \
	"'$(CURDIR)/bin/whymem' run --quiet -- {python}"

SCRIPTS = $(shell grep -rIl '^.!/usr/bin/env python3' scripts)
JOB_SIDE_PYTHON = $(wildcard python probe/agent.py)

.PHONY: build dist test test-browser test-system test-thorough screenshot test-cases test-gpu fuzz lint lint-go lint-python notices notices-check probe probe-check accuracy recordings overhead bench bench-profilers bench-scale help

build: ## build bin/whymem
	go build -trimpath -tags inherit -ldflags=-checklinkname=0 -o bin/whymem ./cmd/whymem

dist: ## build the wheels, archives and checksums in dist/
	tools=$$(scripts/cache.py packaging)/bin
	"$$tools/python" scripts/dist

test: ## run the tests, on every supported Python that this machine has
	WHYMEM_TEST_PYTHONS=$${WHYMEM_TEST_PYTHONS:-$$(scripts/pythons)}
	export WHYMEM_TEST_PYTHONS
	go test -p 1 -count=1 ./...

test-browser: ## test the HTML report in Chromium, which must be on PATH; SHOTS=folder keeps screenshots
	go -C test/e2e/browser test -count=1 -v . $(if $(SHOTS),-shots '$(abspath $(SHOTS))') | grep --line-buffered -v '^=== '

screenshot: ## renew docs/report.png
	go -C test/e2e/browser test -count=1 -run ReadmePicture . -readme

# Verbose, since a machine that cannot run a rig has to say so. Most scenarios sleep, so more run than there are cores.
test-system: ## test against a real Slurm, which needs root, and a real OOM killer, which needs qemu
	go test -tags system -count=1 -parallel 4 -v ./test/system/... | grep --line-buffered -v '^=== '

test-cases: ## run the tests that need torch and the other libraries of testdata/cases
	$(need_cases)
	WHYMEM_CASES_PYTHON=$$python go test -p 1 -count=1 -run '^TestCase' ./test/...

test-thorough: ## add the slow tests: CPython's and numpy's own, sanitizers, arm64 under qemu, months of recording
	$(need_cases)
	WHYMEM_CASES_PYTHON=$$python WHYMEM_TEST_PYTHONS=$$(scripts/pythons --install) \
		go test -tags thorough -p 1 -parallel 2 -count=1 -timeout 3h -v ./test/safety/python ./test/safety/system ./test/perf/long ./test/e2e/fix ./internal/record | grep --line-buffered -v '^=== '
	WHYMEM_TEST_PYTHONS=$$(scripts/pythons) go test -count=1 -run BusyJobs ./test/e2e/inject -injections 200

fuzz: ## fuzz each parser for TIME=10s
	scripts/fuzz $(TIME)

test-gpu: ## run torch on the GPUs that WHYMEM_GPU_PYTHON sees, or else on simulated ones
	cd test/e2e/cuda && go test -tags gpu -count=1

lint: lint-go lint-python notices-check probe-check ## run every static check

lint-go: ## run gofmt and golangci-lint
	unformatted=$$("$$(go env GOROOT)/bin/gofmt" -l .)
	if [[ $$unformatted ]]; then echo "run gofmt -w on:" $$unformatted >&2; exit 1; fi
	$(need_tools)
	"$$tools/golangci-lint" run ./...
	(cd test/e2e/browser && "$$tools/golangci-lint" run ./...)

lint-python: ## run ruff and mypy
	$(need_tools)
	"$$tools/ruff" check . $(SCRIPTS)
	"$$tools/mypy" $(JOB_SIDE_PYTHON) $(SCRIPTS)

notices: ## rewrite THIRD_PARTY_NOTICES.md after a change of dependencies
	scripts/notices

notices-check: ## check that THIRD_PARTY_NOTICES.md is current
	scripts/notices --check

probe: ## rebuild the probe and the bridge to NVML with the pinned zig
	$(need_zig)
	go generate ./probe ./internal/sys/nvml

probe-check: ## check the probe's includes, and that the committed binaries match their source
	probe/check_includes.sh
	$(need_zig)
	fresh=$$(mktemp -d)
	trap 'rm -rf "$$fresh"' EXIT
	for part in probe internal/sys/nvml/bridge; do
		"$$part/build.sh" "$$fresh/$$part"
		diff -rq "$$fresh/$$part" "$$part/bin" || { echo "$$part/bin"' is out of date: run `make probe`' >&2; exit 1; }
	done

accuracy: build ## score the verdicts on testdata/cases; CASES="a b" picks some
	$(need_cases)
	scripts/score --whymem bin/whymem --python "$$python" $(CASES)

recordings: build ## record the cases anew for test/replay; CASES="a b" picks some
	$(need_cases)
	fresh=$$(mktemp -d)
	trap 'rm -rf "$$fresh"' EXIT
	scripts/score --whymem bin/whymem --python "$$python" --keep "$$fresh" $(CASES)
	go test ./test/replay -run Import -import "$$fresh" -prefix "$${python%/bin/python}"

overhead: build ## measure the CPU cost on bench/; RUNS=5 pairs a job, JOB=train picks one, and MAX=1.05 is the ratio that fails
	$(need_cases)
	$(overhead)

bench: bench-profilers bench-scale ## run both of the following

bench-profilers: build ## as overhead, beside memray, scalene and memory_profiler
	python=$$(scripts/cache.py profilers)/bin/python
	$(overhead) '{python} -m memray run -q --follow-fork' '{python} -m scalene run' '{python} -m mprof run --include-children'

bench-scale: ## measure the cost as a job grows, its stalls, a server's latency, and long recordings; ONLY=Latency picks some
	go test -p 1 -run '^$$' -bench '$(or $(ONLY),.)' -benchtime $(or $(RUNS),3)x -timeout 2h ./test/perf/scale ./test/perf/long

help: ## list these targets
	awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-17s%s\n", $$1, $$2 }' $(MAKEFILE_LIST)
