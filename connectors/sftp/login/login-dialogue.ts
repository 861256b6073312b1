import type { AnyAuthMethod, Prompt } from 'ssh2';
import { QuaysideError } from '../../../domain/failures.js';
import type { Hop } from './hop.js';

const EXPIRED = /new password|expired|change your password/i;
const SECOND_FACTOR = /\b(code|token|otp|one.time)\b/i;

/** Follows the methods that the server asks for, and sends the password at most once, so no account gets locked. */
export class LoginDialogue {
  /** Whether the password was sent, and the server has not answered yet. */
  isPasswordPending = false;
  private last: string | undefined;
  private passwordSent = false;
  private keyTried = false;

  constructor(
    private readonly hop: Hop,
    private readonly fail: (error: QuaysideError) => void,
  ) {}

  /** The next thing to try. Calls `fail` if there is none. */
  next(allowed: string[] | null, partlyAccepted: boolean | null): AnyAuthMethod | undefined {
    const method = this.choose(allowed, partlyAccepted === true);
    this.last = method?.type;
    if (method) return method;
    const spent = [this.keyTried && 'key', this.passwordSent && 'password'].filter(Boolean).join(' and ');
    const wanted = allowed?.join(' or ') || 'a method that it does not name';
    if (spent && !partlyAccepted) this.refuse(`it did not accept the ${spent}`, 'Check the username and credentials.');
    else this.refuse(`it ${spent ? 'also ' : ''}asks for ${wanted}`, 'Set password, private_key or both to match.');
    return undefined;
  }

  expired(): void {
    this.refuse('the password has expired', 'Set a new one on the server, and then update password in the settings.');
  }

  refuse(why: string, advice: string): void {
    const { address, username } = this.hop;
    this.fail(
      new QuaysideError('AuthenticationFailed', `${address} refused the login of ${username}: ${why}. ${advice}`),
    );
  }

  private choose(allowed: string[] | null, partlyAccepted: boolean): AnyAuthMethod | undefined {
    const { username, password, key } = this.hop;
    // Offering the key also gets the server's list of methods, which saves the round trip of `none`. If the server
    // accepts no key of this type, ssh2 calls again without sending anything.
    if (!allowed && this.last === 'publickey') this.keyTried = true;
    if (!allowed) return key && !this.keyTried ? { type: 'publickey', username, key } : { type: 'none', username };
    if (this.isPasswordPending && !partlyAccepted) return undefined;
    this.isPasswordPending = false;
    if (this.last === 'publickey' && (partlyAccepted || allowed.includes('publickey'))) this.keyTried = true;
    if (key && !this.keyTried && allowed.includes('publickey')) return { type: 'publickey', username, key };
    if (password === undefined || this.passwordSent || this.last === 'keyboard-interactive') return undefined;
    if (allowed.includes('password')) return { type: 'password', username, password: this.usePassword() };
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
      if (wantsPassword && !this.passwordSent) answers.push(this.usePassword());
      else if (wantsPassword) return this.refuse('it asked for the password again', 'Check the username and password.');
      else if (/user|login/i.test(prompt) && echo) answers.push(this.hop.username);
      else return this.refuse(`it asks ${JSON.stringify(prompt)}`, 'Ask the partner for a non-interactive login.');
    }
    finish(answers);
  }

  private usePassword(): string {
    this.passwordSent = this.isPasswordPending = true;
    return this.hop.password!;
  }
}
