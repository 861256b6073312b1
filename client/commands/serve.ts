import type { Command } from 'commander';
import { defineCommand } from './define.js';

export function addServeCommands(program: Command): void {
  const serve = (parts: { worker?: true; api?: true }) => async () => (await import('../serve.js')).serve(parts);
  program.commandsGroup('Serve:');
  defineCommand(
    program,
    'up',
    'Run a worker and the HTTP API, with a local Temporal and MinIO unless others are named',
    'quayside up',
  ).action(serve({ worker: true, api: true }));
  defineCommand(program, 'worker', 'Run a worker alone', 'TEMPORAL_ADDRESS=temporal:7233 quayside worker').action(
    serve({ worker: true }),
  );
  defineCommand(program, 'api', 'Run the HTTP API alone', 'QUAYSIDE_LISTEN=0.0.0.0:8470 quayside api').action(
    serve({ api: true }),
  );
}
