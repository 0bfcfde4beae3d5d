/* Two-dimensional transforms by FFTW, whose parallel loops run on its own threads or on tpool's. */
#ifndef TRANSFORM_H
#define TRANSFORM_H

#include <fftw3.h>
#include <stdbool.h>

/* A plan for a square of that side, split for that many threads, or NULL. It works on any arrays from fftw_malloc. */
fftw_plan plan_square(int side, int threads);

/* Chooses who runs the loops of every plan. No transform may be in progress. */
void use_pool(bool wanted);

void transform(fftw_plan plan, fftw_complex *in, fftw_complex *out);

/* Since use_pool(true): the loops that FFTW has handed over, and the most threads in its code at once. */
int loops_on_pool(void);
int peak_in_fftw(void);

#endif
