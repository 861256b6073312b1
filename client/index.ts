export { QuaysideError, type FailureType } from '../domain/failures.js';
export type {
  CheckReport,
  FileReport,
  FirehoseStatus,
  FlushReport,
  Token,
} from '../domain/schemas/firehose-reports.js';
export type { FirehoseDocument } from '../domain/schemas/firehose.js';
export type { Changes, RunReport, SourceFiles, Version } from '../domain/schemas/status-replies.js';
export type { FeedReport, OutcomeReport, Problem, SourceStatus, Status } from '../domain/schemas/status.js';
export { ApiError } from './library/api-caller.js';
export type { StoredFirehose } from './library/firehoses.js';
export { Quayside, type QuaysideOptions } from './library/quayside.js';
export type { SendOptions } from './library/send.js';
