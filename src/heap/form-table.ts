// Gives each form one address on all threads: that of its packed keys. They are never freed, so a worker that starts
// finds those of the workers before it. Two threads that add the same form at once only waste a block.
import { allocate } from '../platform/allocator.ts';
import { compareAndSwap, load } from '../platform/atomics.ts';
import { reserve, words } from '../platform/region.ts';
import { Form } from './forms.ts';
import { packList, unpackList } from './pack.ts';

const BUCKET_COUNT = 512;
const BUCKETS = reserve(BUCKET_COUNT);

// An entry. None changes once it is in its bucket.
const NEXT = 0;
const HASH = 1;
const KEYS = 2;
const ENTRY_WORDS = 3;

function hashOf(text: string): number {
  let hash = 0;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return hash;
}

export function addressOfKeys(keys: string[], allocateBlock = allocate): number {
  const text = JSON.stringify(keys);
  const hash = hashOf(text);
  const bucket = BUCKETS + ((hash >>> 16) % BUCKET_COUNT);
  for (let entry = load(bucket); entry !== 0; entry = words[entry + NEXT])
    if (words[entry + HASH] === hash && JSON.stringify(unpackList(words[entry + KEYS])) === text)
      return words[entry + KEYS];
  const address = packList(keys, allocateBlock);
  const entry = allocate(ENTRY_WORDS);
  words[entry + HASH] = hash;
  words[entry + KEYS] = address;
  do words[entry + NEXT] = load(bucket);
  while (!compareAndSwap(bucket, words[entry + NEXT], entry));
  return address;
}

export function addressOfForm(form: Form): number {
  form.address ||= addressOfKeys(form.keys);
  return form.address;
}

const formsByAddress = new Map<number, Form>();

export function formAt(address: number): Form {
  let form = formsByAddress.get(address);
  if (form === undefined) {
    form = new Form(unpackList(address) as string[]);
    formsByAddress.set(address, form);
  }
  return form;
}
