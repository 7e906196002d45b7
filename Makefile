export PATH := $(HOME)/.cargo/bin:$(PATH):$(CURDIR)/target/deny/bin

.PHONY: run test test-engines lint bench bench-engines

run:
	@scripts/install.sh run
	cargo run --locked -- demo $(if $(shell test -t 0 && echo terminal),,--once)

test:
	@scripts/install.sh test
	cargo test --locked

# Cargo hands the built binary to the runner, so only the engines and the tests run as root.
ENGINES = --config "target.'cfg(unix)'.runner = ['scripts/engines/with.sh', 'target/$(1)/agent-fix']"

test-engines:
	@scripts/install.sh engines
	cargo test --locked $(call ENGINES,debug) --test it -- --ignored --test-threads 4 sandbox::$(ONLY)

lint:
	@scripts/install.sh lint
	cargo fmt --check
	cargo clippy --locked --all-targets -- --deny warnings
	mypy --strict --cache-dir target/mypy $$(git ls-files 'src/*.py' 'starter/*/billing/*.py')
	mypy --strict --ignore-missing-imports --cache-dir target/mypy benches/peers/*.py
	tests/browser/node_modules/.bin/tsc --project tests/browser
	benches/peers/install.sh node && tests/browser/node_modules/.bin/tsc --project target/peers/node
	cargo deny --locked check licenses sources
	deploy/lint.sh
	shellcheck --external-sources .ci/run $$(git ls-files '*.sh')

bench:
	@scripts/install.sh bench
	cargo bench --locked --bench bench -- $(ONLY)

bench-engines:
	@scripts/install.sh engines
	@scripts/install.sh bench
	@benches/peers/install.sh node
	cargo bench --locked $(call ENGINES,release) --bench bench -- $(or $(ONLY),peers/workspace sandboxes)
