// node sdk_client.cjs 1|2 COMMAND...: the official TypeScript client calls write_file twice, and prints each result.

const [major, command, ...args] = process.argv.slice(2);
const [{ Client }, { StdioClientTransport }] = major === "1"
  ? [require("@modelcontextprotocol/sdk/client/index.js"), require("@modelcontextprotocol/sdk/client/stdio.js")]
  : [require("@modelcontextprotocol/client"), require("@modelcontextprotocol/client/stdio")];

async function main() {
  const client = new Client({ name: "typescript", version: major }, { versionNegotiation: { mode: "auto" } });
  await client.connect(new StdioClientTransport({ command, args }));
  await client.listTools();
  for (const path of ["yes.txt", "no.txt"]) {
    console.log(JSON.stringify(await client.callTool({ name: "write_file", arguments: { path, content: "hello" } })));
  }
  await client.close();
}

main();
