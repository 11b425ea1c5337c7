export const REGION = 'real';
export const client = { query: (sql: string): string => `real ${sql}` };

export async function findUser(id: number): Promise<string> {
  throw new Error(`No database for user ${id}`);
}
