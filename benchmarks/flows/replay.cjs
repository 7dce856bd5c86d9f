// The peer: @puppeteer/replay, with one browser and one page for all rows. Arguments: the folder, and the rows as JSON.
const { readFileSync } = require("node:fs");
const puppeteer = require("puppeteer-core");
const { createRunner, parse, PuppeteerRunnerExtension } = require("@puppeteer/replay");

async function main(folder, rows) {
  const args = ["--no-sandbox", "--disable-gpu", "--disable-quic", "--disable-component-update"];
  const browser = await puppeteer.launch({ executablePath: `${folder}/chromium`, pipe: true, args });
  const page = await browser.newPage();
  for (const row of rows) {
    const recording = JSON.parse(readFileSync(`${folder}/stock.json`, "utf8"));
    const values = Object.values(row);
    for (const step of recording.steps) if (step.type === "change") step.value = values.shift();
    await (await createRunner(parse(recording), new PuppeteerRunnerExtension(browser, page))).run();
  }
  await browser.close();
}

main(process.argv[2], JSON.parse(process.argv[3]));
