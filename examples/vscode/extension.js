// Registers Sonde's debug adapter with VS Code. See docs/debugging.md for installation.
const vscode = require("vscode");

function createDebugAdapterDescriptor({ configuration }) {
  const { request, socket, sonde = "sonde", options = [] } = configuration;
  if (request === "launch") return new vscode.DebugAdapterExecutable(sonde, ["dap", ...options]);
  const tcp = /^([^/]*):(\d+)$/.exec(socket);
  if (!tcp) return new vscode.DebugAdapterNamedPipeServer(socket);
  return new vscode.DebugAdapterServer(Number(tcp[2]), tcp[1] || "127.0.0.1");
}

exports.activate = (context) => {
  context.subscriptions.push(
    vscode.debug.registerDebugAdapterDescriptorFactory("sonde", { createDebugAdapterDescriptor }),
  );
};
