/* What a fork does to executors. The child has none of their threads, and their locks may be held
 * for good. So every call on one, and every return from a task into one, checks is_inherited first. */
#ifndef TP_GENERATION_H
#define TP_GENERATION_H

/* How many forks lie between this process and the one that loaded the library. It changes only
 * while the process has one thread. */
extern unsigned tp_generation;

#endif
