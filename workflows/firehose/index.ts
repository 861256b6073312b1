export const firehoseWorkflows = 0;
