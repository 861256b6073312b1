import type { Command } from 'commander';

export function addFeedCommands(_program: Command): void {}
