// An agent on the official JavaScript SDK: node javascript.mjs PORT 1.0|0.3
import { randomUUID } from "node:crypto";
import { setTimeout as pause } from "node:timers/promises";
import * as sdk from "@a2a-js/sdk";
import * as server from "@a2a-js/sdk/server";
import * as routes from "@a2a-js/sdk/server/express";
import express from "express";

const [port, version] = process.argv.slice(2);
const url = `http://127.0.0.1:${port}/`;

// The two releases differ only in how they spell things.
const dialect = {
  "0.3": {
    card: (fields) => ({ ...fields, url, protocolVersion: "0.3.0" }),
    state: (name) => name,
    role: "agent",
    textOf: (part) => part.text,
    task: (fields) => ({ kind: "task", ...fields }),
    status: (fields) => ({ kind: "status-update", ...fields }),
    artifact: (fields) => ({ kind: "artifact-update", ...fields }),
  },
  "1.0": {
    card: (fields) =>
      sdk.AgentCard.fromJSON({
        ...fields,
        supportedInterfaces: [{ url, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
      }),
    state: (name) => `TASK_STATE_${name.replace("-", "_").toUpperCase()}`,
    role: "ROLE_AGENT",
    textOf: (part) => part.content.value,
    task: (fields) => server.AgentEvent.task(sdk.Task.fromJSON(fields)),
    status: (fields) => server.AgentEvent.statusUpdate(sdk.TaskStatusUpdateEvent.fromJSON(fields)),
    artifact: (fields) =>
      server.AgentEvent.artifactUpdate(sdk.TaskArtifactUpdateEvent.fromJSON(fields)),
  },
}[version];

const hanging = new Map();

async function execute({ taskId, contextId, task, userMessage }, bus) {
  const prompt = dialect.textOf(userMessage.parts[0]);
  console.log(`asked ${prompt}`);
  const partsOf = (text) => [{ kind: "text", text }];
  const report = (name, text) => {
    const message = text && {
      kind: "message",
      messageId: randomUUID(),
      role: dialect.role,
      parts: partsOf(text),
    };
    const status = { state: dialect.state(name), message, timestamp: new Date().toISOString() };
    bus.publish(dialect.status({ taskId, contextId, status, final: name !== "working" }));
  };

  if (!task) {
    const status = { state: dialect.state("submitted") };
    bus.publish(dialect.task({ id: taskId, contextId, status }));
  } else if (version === "1.0") {
    bus.publish(server.AgentEvent.task(task));
  }
  report("working");
  await pause(20);
  if (prompt === "crash") throw new Error("out of order");
  if (prompt === "hang") {
    await new Promise((release) => hanging.set(taskId, release));
    report("canceled");
  } else if (prompt === "ask") {
    report("input-required", "Which sea?");
  } else {
    for (const [n, word] of ["Tides ", "follow ", "the moon."].entries()) {
      const artifact = { artifactId: "answer", parts: partsOf(word) };
      bus.publish(dialect.artifact({ taskId, contextId, artifact, append: n > 0 }));
      await pause(20);
    }
    report("completed");
  }
  bus.finished();
}

const card = dialect.card({
  name: "Tides",
  description: "Explains tides.",
  version: "1",
  capabilities: { streaming: true },
  defaultInputModes: ["text"],
  defaultOutputModes: ["text"],
  skills: [],
});
const executor = { execute, cancelTask: async (taskId) => hanging.get(taskId)?.() };
const handler = new server.DefaultRequestHandler(card, new server.InMemoryTaskStore(), executor);
const userBuilder = routes.UserBuilder.noAuthentication;
express()
  .use("/.well-known/agent-card.json", routes.agentCardHandler({ agentCardProvider: handler }))
  .use(routes.jsonRpcHandler({ requestHandler: handler, userBuilder }))
  .listen(Number(port), "127.0.0.1");
