# Copy this to .github/workflows/, and correct the two `uses` lines.
name: agent-fix

# All of these run the workflow as it is on the default branch.
on:
  issues:
    types: [labeled]
  issue_comment:
    types: [created]
  workflow_dispatch:
  schedule:
    - cron: "17 4 * * 1,4"

# All is done as the App.
permissions: {}

jobs:
  # Keeps a build in the cache, which the other job may read and not write.
  build:
    if: ${{ !github.event.issue }}
    runs-on: ubuntu-24.04
    steps:
      - uses: OWNER/agent-fix@COMMIT

  fix:
    # This only saves runner time. agent-fix itself checks who may ask for what.
    if: >-
      github.event.sender.type != 'Bot' && (
        github.event.label.name == 'agent-fix' ||
        contains(github.event.comment.body, '/agent-fix') ||
        github.event.comment && contains(github.event.issue.labels.*.name, 'agent-fix')
      )
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    # It holds the secrets. Limit it to the default branch, so that no pull request's CI can read them.
    environment: agent-fix
    concurrency:
      group: agent-fix-${{ github.event.issue.number }}
      # Otherwise anyone's comment would cancel a command that is waiting.
      queue: max
    steps:
      - uses: OWNER/agent-fix@COMMIT
        with:
          app-id: ${{ vars.AGENT_FIX_APP_ID }}
          private-key: ${{ secrets.AGENT_FIX_PRIVATE_KEY }}
          anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}
