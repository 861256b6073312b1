import { z } from 'zod';
import { fileMatcher, patternSchema } from './file-patterns.js';

const ruleSchema = z.strictObject({
  match: patternSchema
    .optional()
    .describe('The rule forwards the files that match this glob pattern. The default is all files.'),
  firehose: z.string().min(1).describe('This firehose delivers the files. Give its name, or else its id.'),
});

export const forwardSchema = z
  .array(ruleSchema)
  .max(100)
  .optional()
  .describe(
    'Quayside forwards each new or changed file, as it is, to the firehose of every rule that it matches. Files ' +
      'that arrived before the rule was set are not sent.',
  );

export type ForwardRule = z.output<typeof ruleSchema>;

interface Forwarding {
  forward?: ForwardRule[];
}

/** Gives the firehoses that a file goes to, each once. */
export function firehoseChooser({ forward = [] }: Forwarding): (path: string) => string[] {
  const rules = forward.map(({ match, firehose }) => ({ firehose, matches: fileMatcher(match) }));
  return (path) => [...new Set(rules.filter(({ matches }) => matches(path)).map(({ firehose }) => firehose))];
}

export const firehosesOf = ({ forward = [] }: Forwarding): string[] => [
  ...new Set(forward.map(({ firehose }) => firehose)),
];

/** Describes the rules that none of the paths matches. An empty inbox says nothing about a rule. */
export const unmatchedRules = ({ forward = [] }: Forwarding, paths: string[]): string[] =>
  forward
    .filter(({ match }) => paths.length > 0 && !paths.some(fileMatcher(match)))
    .map(({ match = '*', firehose }) => `${match} to ${firehose}`);
