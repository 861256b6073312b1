export const feedWorkflows = 0;
