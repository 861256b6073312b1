import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import { allows, type Role } from '../domain/roles.js';
import type { FeedReport, FirehoseReport, Problem, SourceStatus, Status } from '../jobs/status/schema.js';

/** No view is drawn before both are known. */
export const Known = createContext<{ status: Status; role: Role }>(undefined as never);

export const useStatus = (): Status => useContext(Known).status;
export const useMay = (needed: Exclude<Role, 'send'>): boolean => allows(useContext(Known).role, needed);

/** A feed that no source declares has versions, but no report. */
export const useFeed = (name: string): FeedReport | undefined => useStatus().feeds.find((one) => one.name === name);
export const useSource = (name: string): SourceStatus | undefined =>
  useStatus().sources.find((one) => one.name === name);
export const useFirehose = (id: string): FirehoseReport | undefined =>
  useStatus().firehoses.find((one) => one.id === id);

export const problemsOf = ({ problems }: Status, about: Problem['about'], subject: string): Problem[] =>
  problems.filter((one) => one.about === about && one.subject === subject);

export const labelOf = ({ name, path }: FirehoseReport): string => name ?? path;
