import type { Command } from 'commander';

/** `usage` is the name and its arguments, such as `run <source>`. */
export function defineCommand(parent: Command, usage: string, description: string, example: string): Command {
  return parent.command(usage).description(description).addHelpText('after', `\nExample:\n  ${example}`);
}

/** A command that reports something, and so takes `--json`. */
export function defineReport(parent: Command, usage: string, description: string, example: string): Command {
  return defineCommand(parent, usage, description, example).option('--json', 'print the result as JSON');
}
