import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { FORMAT_KEY } from '../../domain/layout.js';
import type { Services } from '../../platform/services.js';
import { HttpError } from '../errors.js';
import { needTemporal, type Routes } from '../routes.js';

const ANSWER_LIMIT_MS = 3_000;
const OK = { ok: true } as const;
const schema = { tags: ['Status'], security: [], response: { 200: z.object({ ok: z.literal(true) }) } };

/** Each resolves to whether it passed. */
const CHECKS = {
  store: ({ store }: Services) => store.with({ attempts: 1 }).stat(FORMAT_KEY),
  writes: async ({ store }: Services) => !(await store.writeFailure()),
  key: async ({ vault }: Services) => {
    vault.requireKnownKey();
    return true;
  },
  temporal: ({ temporal }: Services) => needTemporal(temporal).then(() => true),
};

/** These routes need no token, so a reply names the failed check but not the cause. */
const routesNeeding =
  (...needs: (keyof typeof CHECKS)[]): Routes =>
  (app, services) => {
    app.get(
      '/healthz',
      { config: { needs: 'nothing' }, schema: { ...schema, summary: 'Whether the process lives' } },
      () => OK,
    );

    app.get(
      '/readyz',
      { config: { needs: 'nothing' }, schema: { ...schema, summary: 'Whether it can do its work' } },
      async () => {
        const tooLate = sleep(ANSWER_LIMIT_MS, false, { ref: false });
        const answers = await Promise.all(
          needs.map((name) => Promise.race([CHECKS[name](services).catch(() => false), tooLate])),
        );
        const missing = needs.filter((_, index) => !answers[index]);
        const silent = missing.filter((name) => name !== 'writes' && name !== 'key');
        if (silent.length > 0) throw new HttpError(503, `No answer from: ${silent.join(', ')}.`);
        if (missing.includes('writes')) throw new HttpError(503, 'The store takes no writes.');
        if (missing.length > 0) throw new HttpError(503, "This process lacks the installation's secret key.");
        return OK;
      },
    );
  };

/** Intake goes on while Temporal is down, so that must not take an API node out of service. */
export const healthRoutes = routesNeeding('store', 'writes', 'key');
export const workerHealthRoutes = routesNeeding('store', 'writes', 'key', 'temporal');
