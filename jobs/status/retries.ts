import type { Facts, Retry } from './schema.js';

/** What has failed and will be tried again by itself. Only `findProblems` decides whether that needs a person. */
export function findRetries({ sources, feeds, firehoses }: Facts): Retry[] {
  const retries: Retry[] = [];
  for (const { name, running } of sources)
    if (running?.retry) retries.push({ work: 'pull', about: 'source', subject: name, label: name, ...running.retry });
  for (const { name, failing } of feeds) {
    if (!failing) continue;
    const { failure, attempt, max_attempts, since, next_try } = failing;
    const subject = { about: 'feed', subject: name, label: name } as const;
    retries.push({ work: 'load', ...subject, failure, attempt, max_attempts, since, next_try });
  }
  for (const { id, name, path, state, problem, input } of firehoses) {
    const subject = { about: 'firehose', subject: id, label: name ?? path } as const;
    const add = (work: Retry['work'], { attempts = 1, ...rest }: NonNullable<typeof problem>) =>
      retries.push({ work, ...subject, attempt: attempts, ...rest });
    if (problem && state === 'retrying') add('delivery', problem);
    if (input?.problem && input.state === 'retrying') add('input', input.problem);
  }
  return retries;
}
