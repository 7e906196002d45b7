// sandbox-runtime as a library: it starts once, and runs each line of its input in a fresh sandbox.

import { spawnSync } from "node:child_process";
import { createInterface } from "node:readline";
import { SandboxManager } from "@anthropic-ai/sandbox-runtime";

await SandboxManager.initialize({
  filesystem: { allowWrite: ["."], denyWrite: [], denyRead: [] },
  network: { allowedDomains: [], deniedDomains: [] },
});
for await (const line of createInterface({ input: process.stdin })) {
  const { status } = spawnSync(await SandboxManager.wrapWithSandbox(line), { shell: true, stdio: ["ignore", 1, 2] });
  SandboxManager.cleanupAfterCommand();
  console.log(`status ${status}`);
}
await SandboxManager.reset();
