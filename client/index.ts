export { QuaysideError, type FailureType } from '../domain/failures.js';
export type {
  CheckReport,
  FileReport,
  FirehoseStatus,
  FlushReport,
  ListedFile,
  ResendReport,
} from '../jobs/firehose/reports.js';
export type { Token, TokenRequest } from '../jobs/firehose/tokens.js';
export type { FirehoseDocument } from '../jobs/firehose/schema.js';
export type { Changes, Diff, DiffChoice, PageChoice } from '../jobs/past/change-reports.js';
export type { ForgetReport } from '../jobs/past/forget-reports.js';
export type { RecordChange, RecordLife } from '../jobs/past/record-reports.js';
export type { KeyValues } from './library/record-life.js';
export type { ReceivedFiles } from '../jobs/past/version-reports.js';
export type { RunReport, SourceFiles, Version } from '../api/replies.js';
export type { FeedReport, OutcomeReport, Problem, SourceStatus, Status } from '../jobs/status/schema.js';
export type { QuaysideEvent } from '../domain/events.js';
export type { EventChoice } from './library/events.js';
export { ApiError } from './library/api-caller.js';
export type { FileChoice, StoredFirehose } from './library/firehoses.js';
export { Quayside, type QuaysideOptions } from './library/quayside.js';
export type { SendOptions } from './library/send.js';
