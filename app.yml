# The GitHub App to register, in the keys of GitHub's App manifest.
name: agent-fix
description: Turns labeled issues into pull requests that come with their proof.
public: false

# No `workflows`: GitHub itself then refuses any push that changes CI.
default_permissions:
  checks: write # read CI's check runs, and add the review's
  contents: write # fetch the code, and push a branch
  issues: write # keep the status comment
  metadata: read # look up who has write access
  pull_requests: write # open the pull request, and review it
  statuses: read # read CI that reports commit statuses

default_events:
  - issues # the label
  - pull_request # merged or closed
  - push # reverts
