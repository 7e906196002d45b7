apiVersion: v2
name: agent-fix
description: A self-hosted GitHub App that turns labeled issues into proven, reviewed pull requests
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
