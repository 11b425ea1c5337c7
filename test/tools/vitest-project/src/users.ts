import { isolate } from 'heddle';
import { client, findUser, REGION } from '@/db.ts';

export const greet = (id: number) => isolate(async () => `${await findUser(id)} of ${REGION}, ${client.query('x')}`);
