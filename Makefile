# test/install.sh puts the programs that the checks and real-component tests need in here.
export LAKECACHE_TOOLS ?= $(HOME)/.cache/lakecache
export AWS_EC2_METADATA_DISABLED := true
# One cache for each checkout: a shared one replays findings under another checkout's paths.
export GOLANGCI_LINT_CACHE := $(LAKECACHE_TOOLS)/lint-cache$(CURDIR)
LINT := $(LAKECACHE_TOOLS)/lint/bin
WEBLINT := $(LAKECACHE_TOOLS)/weblint/node_modules
TAGS := real,engines,chaos,k8s,dist,bench
# "make lint" vets everything once. Many tests wait on timers, so more packages than cores run at a time.
TEST := go test -vet=off -p $(shell echo $$(($$(getconf _NPROCESSORS_ONLN) + 1)))

.PHONY: build plugins demo test install-real test-real test-plugins test-engines test-clouds test-k8s test-dist image dist chaos sim sim-planted bench generate lint apidiff

build:
	go build -o bin/ ./cmd/...

# The engine plug-ins are compiled against the engines' own jars, and go to dist/.
plugins:
	test/install.sh trino presto spark
	plugins/build.sh trino presto hadoop

# STAY=1 keeps the cluster up.
demo:
	go build -o bin/ ./cmd/cachectl
	bin/cachectl demo $(if $(STAY),--stay)

# The later lines run what the race detector would distort or slow down too much.
test:
	$(TEST) -race ./...
	$(TEST) ./ring ./policy ./test/replay
	$(TEST) -run Allocates ./internal/serve/s3api

install-real:
	test/install.sh trino clients pyclients kerberos network browser prometheus shells kubernetes helm release presto spark java

test-real: install-real
	$(TEST) -tags real -count 1 -timeout 15m ./test/real/...

test-plugins: plugins
	test/install.sh java clients network
	plugins/build.sh lint test
	$(TEST) -tags real -count 1 -timeout 15m ./test/plugins

test-engines:
	test/install.sh trino presto spark java clients network tables
	go test -tags real,engines -count 1 -p 1 -timeout 60m -v ./test/engines/... ./test/plugins ./test/real/webhdfs ./test/real/hdfs

test-clouds:
	test/install.sh gcs azurite trino spark clients network
	go test -tags engines -count 1 -timeout 30m -v ./test/clouds

# Needs root, to make the cluster's user namespace.
test-k8s:
	test/install.sh kubernetes kubernetes-oldest helm containers network release
	$(TEST) -tags real,k8s -count 1 -run Oldest ./test/real/manifests
	$(TEST) -tags k8s -count 1 -timeout 60m -v ./test/k8s

test-dist: plugins
	test/install.sh packages helm
	GOOS=darwin go build ./cmd/...
	$(TEST) -tags dist -count 1 -timeout 30m -v ./test/dist

# These two write to dist/. They take VERSION=v1.2.3 and ARCH=arm64, and the image takes IMAGE=REGISTRY/NAME:TAG.
PACKAGE = $(if $(VERSION),--version '$(VERSION)') $(if $(ARCH),--arch '$(ARCH)')
image:
	go run ./packaging image $(PACKAGE) $(if $(IMAGE),--name '$(IMAGE)')

dist: plugins
	go run ./packaging dist $(PACKAGE)

# CHAOS takes the test's flags, as in "make chaos CHAOS='-seed 7 -faults 100'".
chaos:
	test/install.sh network clients release
	$(TEST) -tags chaos -count 1 -timeout 30m -v ./test/chaos -args $(CHAOS)

# SIM takes the test's flags, as in "make sim SIM='-seed 7 -faults 1 -trace'". "make test" runs a short simulation.
SIM ?= -faults 10000
sim:
	$(TEST) -count 1 -timeout 60m -v -run TestSimulation ./test/sim -args $(SIM)

sim-planted:
	$(TEST) -tags chaos -count 1 -timeout 30m -v -run 'TestEachFaultAlone|TestPlantedBugs' ./test/sim

generate:
	test/install.sh lint
	$(LINT)/buf generate
	$(LINT)/flatc --go --gen-onefile --go-namespace fb -o digest/internal/fb api/digest.fbs
	gofmt -w digest/internal/fb

lint:
	test/install.sh lint weblint
	go vet -tags $(TAGS) ./...
	$(LINT)/golangci-lint run
	git ls-files -z '*.sh' .ci/run packaging/deb | xargs -0 shellcheck
	$(LINT)/ruff check --select E,F,W,I,B,ANN --line-length 120 .
	$(WEBLINT)/.bin/tsc --project internal/serve/console
	NODE_PATH=$(WEBLINT) $(WEBLINT)/.bin/eslint --config internal/serve/console/eslint.config.cjs internal/serve/console/static

apidiff:
	test/install.sh release apidiff
	test/apidiff.sh

# BENCH picks benchmarks by name, and BENCHFLAGS takes test/bench's flags, as in
# "make bench BENCH=Soak BENCHFLAGS='-soak-time 1m'". docs/benchmarks.md lists them.
BENCH ?= .
bench:
	test/install.sh bench trino presto clients network release
	go test -tags bench -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 60m ./test/bench -args $(BENCHFLAGS)
	go test -run '^$$' -bench '$(BENCH)' -p 1 -count 3 -timeout 30m ./internal/serve/rpc ./ring ./router ./pagestore/evict ./node/internal/footer ./test/footers
	go test -run '^$$' -bench '$(BENCH)' -benchtime 1x -p 1 ./membership ./node/internal/stats
