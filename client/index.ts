export { QuaysideError, type FailureType } from '../domain/failures.js';
export type { CheckReport, FileReport, FirehoseStatus, FlushReport, Token } from '../jobs/firehose/reports.js';
export type { FirehoseDocument } from '../jobs/firehose/schema.js';
export type { Changes, RunReport, SourceFiles, Version } from '../api/replies.js';
export type { FeedReport, OutcomeReport, Problem, SourceStatus, Status } from '../jobs/status/schema.js';
export { ApiError } from './library/api-caller.js';
export type { StoredFirehose } from './library/firehoses.js';
export { Quayside, type QuaysideOptions } from './library/quayside.js';
export type { SendOptions } from './library/send.js';
