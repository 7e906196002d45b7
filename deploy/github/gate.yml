# Gates a pull request that changes the agent, and posts the report. Copy it to .github/workflows/.
#
# It needs the variables AGENT_FIX_SERVER (its URL) and AGENT_FIX_SOURCE (the git URL that it was built from, with
# AGENT_FIX_COMMIT), and the secret AGENT_FIX_API_TOKEN. The attempts run on the server, which keeps the model's key.
name: Agent gate

on:
  pull_request:
    paths: ["agent/**"]

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: agent-gate-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    env:
      AGENT_FIX_SERVER: ${{ vars.AGENT_FIX_SERVER }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # The policy comes from the base, so that a pull request cannot lower its own bar.
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
          persist-credentials: false
      - uses: actions/cache@v5
        id: installed
        with:
          path: ~/.cargo/bin/agent-fix
          key: agent-fix-${{ vars.AGENT_FIX_COMMIT }}
      - if: steps.installed.outputs.cache-hit != 'true'
        env:
          SOURCE: ${{ vars.AGENT_FIX_SOURCE }}
          COMMIT: ${{ vars.AGENT_FIX_COMMIT }}
        run: cargo install --locked --git "$SOURCE" --rev "$COMMIT" agent-fix
      - name: Gate
        env:
          AGENT_FIX_API_TOKEN: ${{ secrets.AGENT_FIX_API_TOKEN }}
        run: |
          touch base/gate-policy.toml
          agent-fix gate --dataset outcomes --candidate agent/agent.toml --policy base/gate-policy.toml --markdown >"$RUNNER_TEMP/report.md"
      - name: Post the report
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL: ${{ github.event.pull_request.number }}
        run: |
          [ -s "$RUNNER_TEMP/report.md" ] || exit 0
          gh pr comment "$PULL" --body-file "$RUNNER_TEMP/report.md" --edit-last --create-if-none
