import { equal } from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';
import type { QuaysideEvent } from '../../domain/events.js';
import { LOOPBACK } from '../../worker/local/ports.js';

/** A receiver for `notify`. It takes only what the official library of Standard Webhooks verifies. */
export class WebhookReceiver {
  /** The events that it has answered with 200, repeats too. */
  readonly taken: QuaysideEvent[] = [];
  forged = 0;
  /** Answers the next verified post in the receiver's place, which then does not take its event. */
  nextAnswer: ((response: ServerResponse) => void) | undefined;
  private port = 0;
  private readonly server = createServer((request, response) => {
    // A worker that is killed may leave a post unfinished.
    text(request).then(
      (body) => this.answer(request, body, response),
      () => response.destroy(),
    );
  });

  private constructor(private readonly secret: string) {}

  static async start(secret = `whsec_${randomBytes(32).toString('base64')}`): Promise<WebhookReceiver> {
    const receiver = new WebhookReceiver(secret);
    await once(receiver.server.listen(0, LOOPBACK), 'listening');
    receiver.port = (receiver.server.address() as AddressInfo).port;
    return receiver;
  }

  /** An entry of `notify`. */
  get settings(): { url: string; secret: string } {
    return { url: `http://${LOOPBACK}:${this.port}/events`, secret: this.secret };
  }

  /** In the order in which each was first taken. */
  get events(): QuaysideEvent[] {
    return [...new Map(this.taken.map((event) => [event.id, event])).values()];
  }

  async stop(): Promise<void> {
    this.server.close().closeAllConnections();
    await once(this.server, 'close');
  }

  private answer({ headers }: IncomingMessage, body: string, response: ServerResponse): void {
    let event;
    try {
      event = new Webhook(this.secret).verify(body, headers as Record<string, string>) as QuaysideEvent;
      equal(headers['webhook-id'], event.id);
    } catch {
      this.forged++;
      return void response.writeHead(400).end();
    }
    const { nextAnswer } = this;
    this.nextAnswer = undefined;
    if (nextAnswer) return nextAnswer(response);
    this.taken.push(event);
    response.end();
  }
}
