/* A sequel lets a host go on submitting without a call to C, which would cost more than all the rest of a submit.
 *
 * Having accepted one of the host's tasks, C may agree in advance to accept those with the next few handles. One word
 * says so: the next handle in its low half, then how many have been taken up, then how many more may be. The host
 * takes one up by swapping in the word plus TP_SEQUEL_STEP, and from then on that task is at the end of the queue. */
#ifndef TP_SEQUEL_H
#define TP_SEQUEL_H

#define TP_SEQUEL_SPAN (1ULL << 16)
#define TP_SEQUEL_TAKEN (1ULL << 32)
#define TP_SEQUEL_LEFT (1ULL << 48)
#define TP_SEQUEL_STEP (1 + TP_SEQUEL_TAKEN - TP_SEQUEL_LEFT)

#endif
