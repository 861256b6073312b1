import type { AnyAuthMethod, Prompt } from 'ssh2';
import { QuaysideError } from '../../../domain/failures.js';
import type { Hop } from './hop.js';

const EXPIRED = /new password|expired|change your password/i;
const SECOND_FACTOR = /\b(code|token|otp|one.time)\b/i;

/** Follows the methods that the server asks for, and sends the password at most once, so no account gets locked. */
export class LoginDialogue {
  /** Whether the server has the password and has not yet said what it thinks of it. */
  awaitsVerdict = false;
  private last: string | undefined;
  private passwordSent = false;
  private keySpent = false;

  constructor(
    private readonly hop: Hop,
    private readonly fail: (error: QuaysideError) => void,
  ) {}

  /** The next thing to try. Calls `fail` if there is none. */
  next(allowed: string[] | null, partlyAccepted: boolean | null): AnyAuthMethod | undefined {
    const method = this.choose(allowed, partlyAccepted === true);
    this.last = method?.type;
    if (method) return method;
    const spent = [this.keySpent && 'key', this.passwordSent && 'password'].filter(Boolean).join(' and ');
    const wanted = allowed?.join(' or ') || 'nothing that it names';
    if (spent && !partlyAccepted) this.refuse(`it did not accept the ${spent}`, 'Check the username and credentials.');
    else this.refuse(`it ${spent ? 'also ' : ''}asks for ${wanted}`, 'Set password, private_key or both to match.');
    return undefined;
  }

  expired(): void {
    this.refuse('the password has expired', 'Set a new one on the server, then here.');
  }

  refuse(why: string, advice: string): void {
    const { address, username } = this.hop;
    this.fail(
      new QuaysideError('AuthenticationFailed', `${address} refused the login of ${username}: ${why}. ${advice}`),
    );
  }

  private choose(allowed: string[] | null, partlyAccepted: boolean): AnyAuthMethod | undefined {
    const { username, password, key } = this.hop;
    // Offering the key draws the server's list just as `none` does, a round trip sooner.
    // ssh2 asks again without sending anything if the server has said that it takes no key of the type.
    if (!allowed && this.last === 'publickey') this.keySpent = true;
    if (!allowed) return key && !this.keySpent ? { type: 'publickey', username, key } : { type: 'none', username };
    if (this.awaitsVerdict && !partlyAccepted) return undefined;
    this.awaitsVerdict = false;
    if (this.last === 'publickey' && (partlyAccepted || allowed.includes('publickey'))) this.keySpent = true;
    if (key && !this.keySpent && allowed.includes('publickey')) return { type: 'publickey', username, key };
    if (password === undefined || this.passwordSent || this.last === 'keyboard-interactive') return undefined;
    if (allowed.includes('password')) return { type: 'password', username, password: this.spendPassword() };
    if (!allowed.includes('keyboard-interactive')) return undefined;
    return {
      type: 'keyboard-interactive',
      username,
      prompt: (_name, instructions, _language, prompts, finish) => this.answer(instructions, prompts, finish),
    };
  }

  private answer(instructions: string, prompts: Prompt[], finish: (answers: string[]) => void): void {
    if (EXPIRED.test(prompts.map(({ prompt }) => prompt).join() + (this.passwordSent ? instructions : '')))
      return this.expired();
    const answers: string[] = [];
    for (const { prompt, echo } of prompts) {
      const wantsPassword = !SECOND_FACTOR.test(prompt) && (!echo || /password/i.test(prompt));
      if (wantsPassword && !this.passwordSent) answers.push(this.spendPassword());
      else if (wantsPassword) return this.refuse('it asked for the password again', 'Check the username and password.');
      else if (/user|login/i.test(prompt) && echo) answers.push(this.hop.username);
      else return this.refuse(`it asks ${JSON.stringify(prompt)}`, 'Ask the partner for a login that needs no person.');
    }
    finish(answers);
  }

  private spendPassword(): string {
    this.passwordSent = this.awaitsVerdict = true;
    return this.hop.password!;
  }
}
