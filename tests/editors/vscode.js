// End-to-end sessions with VS Code's debug adapter test client.
const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const Module = require("node:module");
const path = require("node:path");
const test = require("node:test");
const { readFileSync } = require("node:fs");
const { DebugClient } = require("@vscode/debugadapter-testsupport");

const resolveCasePath = (name) => path.resolve(__dirname, "../debug/cases", name);

function findLabeledLine(file, letter) {
  const labelPattern = new RegExp(`(--|#) ${letter}$`);
  return readFileSync(file, "utf8").split("\n").findIndex((line) => labelPattern.test(line)) + 1;
}

async function runWithClient(tier, port, run) {
  const client = new DebugClient("sonde", "dap", "sonde", { env: { ...process.env, SONDE_OPTIONS: tier } });
  client.defaultTimeout = 60000;
  await client.start(port);
  try {
    await run(client);
  } finally {
    await client.stop();
  }
}

// Calls `request` to resume the program, and returns the innermost frame of the next stop.
async function resumeUntilStopped(client, request, reason, line) {
  const [stack] = await Promise.all([client.assertStoppedLocation(reason, { line }), request()]);
  return stack.body.stackFrames[0];
}

async function continueToExit(client) {
  let output = "";
  client.on("output", (event) => (output += event.body.output));
  await Promise.all([client.waitForEvent("terminated"), client.continueRequest({ threadId: 1 })]);
  return output;
}

const launchToBreakpoint = (client, program, line) => client.hitBreakpoint({ program }, { path: program, line });

async function getVariables(client, variablesReference, paging = {}) {
  const { body } = await client.variablesRequest({ variablesReference, ...paging });
  return Object.fromEntries(body.variables.map((variable) => [variable.name, variable]));
}

for (const tier of ["--compiler=off", "--compiler=eager"]) {
  for (const [name, output] of [["step_over.lua", "6\tfalse\t1\t2\t6\n"], ["step_over.tiny", "69\n"]]) {
    test(`stepping through ${name} with ${tier}`, () =>
      runWithClient(tier, undefined, async (client) => {
        const program = resolveCasePath(name), thread = { threadId: 1 };
        await launchToBreakpoint(client, program, findLabeledLine(program, "A"));
        await resumeUntilStopped(client, () => client.stepInRequest(thread), "step", findLabeledLine(program, "R"));
        await resumeUntilStopped(client, () => client.stepOutRequest(thread), "step", findLabeledLine(program, "B"));
        for (const letter of "CDEF") {
          await resumeUntilStopped(client, () => client.nextRequest(thread), "step", findLabeledLine(program, letter));
        }
        assert.equal(await continueToExit(client), output);
      }));
  }

  test(`expanding every variable, and stopping at a caught error, with ${tier}`, () =>
    runWithClient(tier, undefined, async (client) => {
      const program = resolveCasePath("step_inspect.lua");
      let output = "";
      client.on("output", (event) => (output += event.body.output));
      await launchToBreakpoint(client, program, findLabeledLine(program, "P"));
      const frameId = (await client.stackTraceRequest({ threadId: 1 })).body.stackFrames[0].id;
      const variablesByName = {};
      for (const scope of (await client.scopesRequest({ frameId })).body.scopes) {
        for (const variable of Object.values(await getVariables(client, scope.variablesReference))) {
          variablesByName[variable.name] = variable;
          if (variable.variablesReference) await getVariables(client, variable.variablesReference);
        }
      }
      assert.deepEqual([variablesByName.tag.value, variablesByName["..."].value, variablesByName["... #2"].value], ['"inner"', "10", "nil"]);
      assert.equal(variablesByName.wide.indexedVariables, 100000);
      const page = { filter: "indexed", start: 99998, count: 100 };
      assert.deepEqual(Object.keys(await getVariables(client, variablesByName.wide.variablesReference, page)), ["[99999]", "[100000]"]);
      await assert.rejects(client.evaluateRequest({ expression: "depot", frameId }), /not available/);

      await client.setExceptionBreakpointsRequest({ filters: ["caught"] });
      const frame = await resumeUntilStopped(client, () => client.continueRequest({ threadId: 1 }), "exception", findLabeledLine(program, "Q"));
      assert.equal((await client.evaluateRequest({ expression: "clue", frameId: frame.id })).body.result, "99");
      await continueToExit(client);
      assert.equal(output, "0\tinner\t2\n");
    }));
}

test("stopping on entry and at a function", () =>
  runWithClient("", undefined, async (client) => {
    const program = resolveCasePath("step_over.tiny");
    const launchProgram = () => Promise.all([client.configurationSequence(), client.launch({ program, stopOnEntry: true })]);
    await resumeUntilStopped(client, launchProgram, "entry", findLabeledLine(program, "A"));
    const set = await client.setFunctionBreakpointsRequest({ breakpoints: [{ name: "larger", condition: "b > 2" }] });
    assert.ok(set.body.breakpoints[0].verified);
    await resumeUntilStopped(client, () => client.continueRequest({ threadId: 1 }), "breakpoint", findLabeledLine(program, "X") - 1);
    assert.equal(await continueToExit(client), "69\n");
  }));

test("attaching to a busy program over TCP", async (t) => {
  const guest = spawn("sonde", ["run", "--dap=:0", "-e", "while not done do end os.exit(done)"]);
  t.after?.(() => guest.kill());
  const [listenMessage] = await once(guest.stderr, "data"), exit = once(guest, "exit");
  await runWithClient("", Number(/127\.0\.0\.1:(\d+)/.exec(listenMessage)[1]), async (client) => {
    await client.initializeRequest();
    await client.attachRequest({});
    await client.configurationDoneRequest();
    await resumeUntilStopped(client, () => client.pauseRequest({ threadId: 1 }), "pause", 1);
    await client.evaluateRequest({ expression: "done = 9" });
  });
  assert.equal((await exit)[0], 9);
});

// Mocks the subset of the VS Code API that the example extension uses.
test("the example extension finds the adapter", () => {
  const makeMockConstructor = (kind) => function (...args) { this.descriptor = [kind, ...args]; };
  let factory;
  const vscode = {
    DebugAdapterExecutable: makeMockConstructor("run"),
    DebugAdapterNamedPipeServer: makeMockConstructor("unix"),
    DebugAdapterServer: makeMockConstructor("tcp"),
    debug: { registerDebugAdapterDescriptorFactory: (type, implementation) => (factory = { type, ...implementation }) },
  };
  const load = Module._load;
  Module._load = (name, ...rest) => (name === "vscode" ? vscode : load(name, ...rest));
  require("../../examples/vscode").activate({ subscriptions: [] });
  Module._load = load;

  const findAdapter = (configuration) => factory.createDebugAdapterDescriptor({ configuration }).descriptor;
  assert.equal(factory.type, require("../../examples/vscode/package.json").contributes.debuggers[0].type);
  assert.deepEqual(findAdapter({ request: "launch", options: ["--coverage"] }), ["run", "sonde", ["dap", "--coverage"]]);
  assert.deepEqual(findAdapter({ request: "attach", socket: "/run/a:1" }), ["unix", "/run/a:1"]);
  assert.deepEqual(findAdapter({ request: "attach", socket: ":4711" }), ["tcp", 4711, "127.0.0.1"]);
});
