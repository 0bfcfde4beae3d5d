#include "report.h"

#include "tpool.h"
#include "util.h"

#include <math.h>
#include <string.h>

static const char *const role_names[] = {[OURS] = "ours", [RIVAL] = "peer", [FLOOR] = "floor", [BASE] = "base"};

/* ---- Statistics ---- */

static double at_fraction(const struct cell *cell, enum metric metric, double fraction) {
    double copy[MAX_REPETITIONS];
    memcpy(copy, cell->samples[metric], sizeof copy);
    return quantile(copy, cell->runs, fraction);
}

static double median(const struct cell *cell, enum metric metric) { return at_fraction(cell, metric, 0.5); }

static double highest(const struct cell *cell, enum metric metric) { return at_fraction(cell, metric, 1); }

/* Ours over the cell's; not finite if that is 0. */
static double ratio(const struct result *result, const struct cell *cell) {
    return median(&result->cells[0], VALUE) / median(cell, VALUE);
}

/* NULL if no cell has the role. */
static const struct cell *best(const struct result *result, enum role role) {
    const struct cell *found = NULL;
    for (const struct cell *cell = result->cells; cell < result->cells + result->cell_count; cell++)
        if (cell->role == role && (!found || median(cell, VALUE) < median(found, VALUE))) found = cell;
    return found;
}

/* ---- The table ---- */

/* Returned by value, so that one printf can take several. */
struct label {
    char text[32];
};

static struct label scaled(double value, bool bytes) {
    static const char *const units[][4] = {{"ns", "us", "ms", "s"}, {"B", "KiB", "MiB", "GiB"}};
    size_t unit = 0;
    for (; fabs(value) >= 999.5 && unit + 1 < COUNT_OF(*units); unit++) value /= bytes ? 1024 : 1000;
    struct label label;
    snprintf(label.text, sizeof label.text, "%.3g %s", value, units[bytes][unit]);
    return label;
}

static bool weighs(const struct row *row) { return row->unit[0] == 'B'; }

static struct label value_label(const struct cell *cell) { return scaled(median(cell, VALUE), weighs(cell->row)); }

static struct label time_label(double ns) { return ns > 0 ? scaled(ns, false) : (struct label){""}; }

static struct label number_label(bool shown, const char *format, double number) {
    struct label label = {""};
    if (shown && isfinite(number)) snprintf(label.text, sizeof label.text, format, number);
    return label;
}

static struct label name_label(const struct cell *cell) {
    struct label label;
    if (cell->role == BASE)
        snprintf(label.text, sizeof label.text, "%s, %d threads", cell->row->name, cell->threads);
    else
        snprintf(label.text, sizeof label.text, "%s", cell->role == FLOOR ? "serial / CPUs" : peers[cell->peer].name);
    return label;
}

#define CELL_COLUMNS "  %-20s %9s %7s %4s %9s %9s %9s %5s %8s\n"
#define SUMMARY_COLUMNS "%-16s %7s %9s  %-9s %8s %8s %8s\n"

void print_heading(void) {
    printf("tpool %d.%d.%d on %d CPUs. Less is better, and a ratio is tpool's figure over the other's.\n"
           "Spread is half the range of the runs, p99 is of a whole call, loop or group, and peak is the\n"
           "most tasks that computed at once. CPU time and context switches are per operation.\n",
           TPOOL_VERSION_MAJOR, TPOOL_VERSION_MINOR, TPOOL_VERSION_PATCH, cpu_count());
}

void print_result(const struct result *result) {
    const struct row *row = result->cells[0].row;
    printf("\n%s: %s (%s, threads: %d)\n", row->name, row->about, row->unit, result->cells[0].threads);
    printf(CELL_COLUMNS, "", "median", "spread", "runs", "p99", "CPU", "switches", "peak", "ratio");
    for (const struct cell *cell = result->cells; cell < result->cells + result->cell_count; cell++) {
        double spread = (highest(cell, VALUE) - at_fraction(cell, VALUE, 0)) / 2 / median(cell, VALUE);
        printf(CELL_COLUMNS, name_label(cell).text, value_label(cell).text,
               number_label(cell->runs > 1, "%.0f%%", 100 * spread).text, number_label(true, "%.0f", cell->runs).text,
               time_label(median(cell, P99_NS)).text, time_label(median(cell, CPU_NS)).text,
               number_label(!weighs(row), "%.3g", median(cell, SWITCHES)).text,
               number_label(highest(cell, PEAK) > 0, "%.0f", highest(cell, PEAK)).text,
               number_label(cell->role != OURS, "%.3f", ratio(result, cell)).text);
    }
    fflush(stdout);
}

static struct label best_ratio_label(const struct result *result, enum role role) {
    const struct cell *cell = best(result, role);
    return number_label(cell, "%.3f", cell ? ratio(result, cell) : 0);
}

void print_summary(const struct report *report) {
    printf("\n" SUMMARY_COLUMNS, "workload", "threads", "tpool", "best peer", "to peer", "to floor", "to base");
    for (const struct result *result = report->results; result < report->results + report->result_count; result++) {
        const struct cell *ours = &result->cells[0], *rival = best(result, RIVAL);
        printf(SUMMARY_COLUMNS, ours->row->name, number_label(true, "%.0f", ours->threads).text, value_label(ours).text,
               rival ? peers[rival->peer].name : "", best_ratio_label(result, RIVAL).text,
               best_ratio_label(result, FLOOR).text, best_ratio_label(result, BASE).text);
    }
    for (int i = 0; i < PEER_COUNT; i++)
        if (report->missing[i])
            printf("\nNot measured: %s. On Debian, install %s and run make bench.", peers[i].name, peers[i].packages);
    printf("\n");
}

/* ---- JSON. Every string comes from rows.c, and none needs escaping. ---- */

static void write_cell(FILE *out, const struct result *result, const struct cell *cell) {
    fprintf(out, "{\"name\": \"%s\", \"role\": \"%s\", \"runs\": %d, \"median\": %g, \"min\": %g, \"max\": %g",
            name_label(cell).text, role_names[cell->role], cell->runs, median(cell, VALUE), at_fraction(cell, VALUE, 0),
            highest(cell, VALUE));
    if (!weighs(cell->row))
        fprintf(out, ", \"cpu_ns\": %g, \"switches\": %g", median(cell, CPU_NS), median(cell, SWITCHES));
    if (cell->row->brief) fprintf(out, ", \"p99_ns\": %g", median(cell, P99_NS));
    if (highest(cell, PEAK) > 0) fprintf(out, ", \"peak_running\": %g", highest(cell, PEAK));
    if (cell->role != OURS && isfinite(ratio(result, cell))) fprintf(out, ", \"ratio\": %g", ratio(result, cell));
    fputc('}', out);
}

static void write_result(FILE *out, const struct result *result) {
    const struct cell *ours = &result->cells[0], *rival = best(result, RIVAL);
    fprintf(out, "{\"workload\": \"%s\", \"about\": \"%s\", \"unit\": \"%s\", \"threads\": %d", ours->row->name,
            ours->row->about, ours->row->unit, ours->threads);
    if (rival && isfinite(ratio(result, rival)))
        fprintf(out, ", \"best_peer\": \"%s\", \"ratio\": %g", peers[rival->peer].name, ratio(result, rival));
    fputs(", \"measured\": [", out);
    for (int i = 0; i < result->cell_count; i++) {
        fputs(i ? ",\n    " : "\n    ", out);
        write_cell(out, result, &result->cells[i]);
    }
    fputs("]}", out);
}

void write_json(FILE *out, const struct report *report) {
    fprintf(out, "{\"version\": \"%d.%d.%d\", \"cpus\": %d, \"busy_threads\": %d, \"missing\": [", TPOOL_VERSION_MAJOR,
            TPOOL_VERSION_MINOR, TPOOL_VERSION_PATCH, cpu_count(), report->busy_threads);
    for (int i = 0, written = 0; i < PEER_COUNT; i++)
        if (report->missing[i])
            fprintf(out, "%s{\"name\": \"%s\", \"packages\": \"%s\"}", written++ ? ", " : "", peers[i].name,
                    peers[i].packages);
    fputs("], \"results\": [", out);
    for (size_t i = 0; i < report->result_count; i++) {
        fputs(i ? ",\n  " : "\n  ", out);
        write_result(out, &report->results[i]);
    }
    fputs("\n]}\n", out);
}
