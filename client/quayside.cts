#!/usr/bin/env node
import modules = require('node:module');

// CommonJS, because loading an ES module starts libuv's threads, and their number cannot be changed afterwards. Each
// DuckDB query holds one, and the usual four would leave none for files and name look-ups.
process.env.UV_THREADPOOL_SIZE ??= '12';
// From Node 22 on, this caches the compiled libraries between commands.
(modules as { enableCompileCache?: () => unknown }).enableCompileCache?.();
// Once glibc has freed one large block, it keeps twice that much for reuse. Otherwise it hands the buffers of a stream
// back to the kernel, and pays to fault each page in again. This block is never touched, so it costs no memory.
Buffer.allocUnsafeSlow(31 << 20);

// `bundle.js` makes it of `main.js`, after the type check.
const BUNDLE = './command.js';
void import(BUNDLE);
