#!/usr/bin/env node
import modules = require('node:module');

// CommonJS, because loading an ES module starts libuv's threads, and their number cannot be changed afterwards. Each
// DuckDB query holds one, and the usual four would leave none for files and name look-ups.
process.env.UV_THREADPOOL_SIZE ??= '12';
// From Node 22 on, this spares each command the compiling of its libraries.
(modules as { enableCompileCache?: () => unknown }).enableCompileCache?.();

void import('./main.js');
