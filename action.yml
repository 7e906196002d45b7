name: agent-fix
description: Turns a labeled issue into a pull request that comes with its proof, with no server.

inputs:
  app-id:
    description: The GitHub App's id. A push with GITHUB_TOKEN would start no CI.
  private-key:
    description: The App's private key, as the text of its .pem file.
  anthropic-api-key:
    description: The model's key. Give this one or the next.
  openai-api-key:
    description: The model's key, for OpenAI or a compatible server.
  settings:
    description: The text of an agent-fix.toml, for keys such as label, accounts and usd_per_fix.
  agent:
    description: The text of an agent file, in place of the default model.

outputs:
  stage:
    description: Where the Fix rests, such as open, held, asking or ended. Empty when the event concerned none.
    value: ${{ steps.fix.outputs.stage }}
  pull-request:
    description: The pull request's address, if there is one.
    value: ${{ steps.fix.outputs.pull-request }}

# Values reach scripts only as environment variables, and the event only as the file that the runner wrote.
runs:
  using: composite
  steps:
    - name: Name the build by its source
      id: source
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        digest=$(find . -path ./.git -prune -o -path ./target -prune -o -type f -print0 |
          LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum | cut -c1-32)
        echo "key=agent-fix-$(uname -m)-$(getconf GNU_LIBC_VERSION | tr ' ' -)-$digest" >>"$GITHUB_OUTPUT"

    - id: cache
      uses: actions/cache/restore@v5
      with:
        key: ${{ steps.source.outputs.key }}
        path: ${{ runner.temp }}/agent-fix-build

    - name: Build
      if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
        rustup toolchain install "$rust" --profile minimal --no-self-update
        cargo "+$rust" install --locked --path . --root "$RUNNER_TEMP/agent-fix-build"

    # Runs that outsiders can start may only read the cache. Any other event builds, fills it, and does no more.
    - if: steps.cache.outputs.cache-hit != 'true' && !github.event.issue
      uses: actions/cache/save@v5
      with:
        key: ${{ steps.source.outputs.key }}
        path: ${{ runner.temp }}/agent-fix-build

    - name: Install the program and its sandbox
      if: github.event.issue
      shell: bash
      run: |
        sudo install "$RUNNER_TEMP/agent-fix-build/bin/agent-fix" /usr/local/bin/
        if ! command -v bwrap >/dev/null; then
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap
        fi
        if grep -qs 1 /proc/sys/kernel/apparmor_restrict_unprivileged_userns; then
          sudo apparmor_parser --replace "$GITHUB_ACTION_PATH/deploy/apparmor/agent-fix"
        fi

    - name: Act on the event
      id: fix
      if: github.event.issue
      shell: bash
      env:
        AGENT_FIX_APP_ID: ${{ inputs.app-id }}
        ANTHROPIC_API_KEY: ${{ inputs.anthropic-api-key }}
        OPENAI_API_KEY: ${{ inputs.openai-api-key }}
        PRIVATE_KEY: ${{ inputs.private-key }}
        SETTINGS: ${{ inputs.settings }}
        AGENT: ${{ inputs.agent }}
      run: |
        # A folder of its own, since a checkout could hold an agent-fix.toml that sends the keys elsewhere.
        folder=$(mktemp -d "$RUNNER_TEMP/agent-fix.XXXXXX")
        trap 'rm -f "$folder/key.pem"' EXIT
        cd "$folder"
        printf '%s\n' "$PRIVATE_KEY" >key.pem
        printf '%s\n' "$SETTINGS" >agent-fix.toml
        if [ -n "$AGENT" ]; then
          printf '%s\n' "$AGENT" >agent.toml
          export AGENT_FIX_AGENT=agent.toml
        fi
        unset PRIVATE_KEY
        export AGENT_FIX_PRIVATE_KEY_FILE=key.pem AGENT_FIX_DATA=data AGENT_FIX_GITHUB_URL="$GITHUB_API_URL"

        # The log repeats what models and tests print, which the runner must not take for its own commands.
        resume=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
        echo "::stop-commands::$resume"
        status=0
        agent-fix action 2>&1 || status=$?
        echo "::$resume::"
        exit "$status"
