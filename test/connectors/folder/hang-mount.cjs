const fs = require('node:fs');

// Loaded with `--require`, it makes a folder that holds a FIFO named `hung` behave as a dead mount does: a listing blocks
// its thread inside the kernel, where nothing can interrupt it. Opening the FIFO for writing lets it go on.
const { readdirSync } = fs;
fs.readdirSync = (path, ...options) => {
  const fifo = `${String(path)}/hung`;
  if (fs.existsSync(fifo)) fs.readFileSync(fifo);
  return readdirSync(path, ...options);
};
require('node:module').syncBuiltinESMExports();
