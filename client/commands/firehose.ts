import type { Command } from 'commander';

export function addFirehoseCommands(_program: Command): void {}
