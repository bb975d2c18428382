#include "nn/metrics.h"

#include "base/heap.h"

#include <math.h>
#include <string.h>

static int likeliest_first(const void *a, const void *b) {
    const Prediction *first = a, *second = b;
    if (first->probability > second->probability) return -1;
    if (first->probability < second->probability) return 1;
    return first->index - second->index;
}

/* Candidates collect until there are twice as many as wanted, and then the worse half goes. The time is that of
 * classes x log(top). */
void predictions_choose(const float *probabilities, int classes, int top, Prediction *chosen) {
    Prediction *candidates = NEW(Prediction, 2 * (size_t)top);
    float threshold = -INFINITY;
    int count = 0;
    for (int i = 0; i < classes; i++) {
        if (probabilities[i] <= threshold) continue;
        candidates[count++] = (Prediction){i, probabilities[i]};
        if (count < 2 * top) continue;
        qsort(candidates, (size_t)count, sizeof *candidates, likeliest_first);
        count = top;
        threshold = candidates[top - 1].probability;
    }
    qsort(candidates, (size_t)count, sizeof *candidates, likeliest_first);
    memcpy(chosen, candidates, (size_t)top * sizeof *chosen);
    free(candidates);
}

Evaluation evaluation_none(void) {
    return (Evaluation){.loss = NAN, .accuracy = NAN, .balanced_accuracy = NAN, .mean_average_precision = NAN};
}

void evaluation_free(Evaluation *evaluation) {
    free(evaluation->predictions);
    free(evaluation->classes);
    free(evaluation->confusion);
    *evaluation = evaluation_none();
}

static void count_single_labels(Evaluation *evaluation, const Answers *answers) {
    size_t count = (size_t)evaluation->class_count;
    if (count <= MAX_CONFUSION_CLASSES) evaluation->confusion = NEW(int32_t, count * count);
    for (int64_t i = 0; i < evaluation->samples; i++) {
        int32_t truth = answers_label(answers, i), predicted = evaluation->predictions[i * evaluation->top].index;
        evaluation->classes[truth].samples++;
        evaluation->classes[predicted].predicted++;
        evaluation->classes[truth].correct += predicted == truth;
        if (evaluation->confusion) evaluation->confusion[truth * count + predicted]++;
    }
}

/* The mean, over the images that have a class, of the precision among all that are at least as likely to have it.
 * In `ranking`, the index of an image is 1 if it has the class. */
static double average_precision(Prediction *ranking, int64_t count) {
    qsort(ranking, (size_t)count, sizeof *ranking, likeliest_first);
    double sum = 0, hits = 0, counted = 0;
    for (int64_t i = 0; i < count; i++) {
        hits += ranking[i].index;
        if (i + 1 < count && ranking[i + 1].probability == ranking[i].probability) continue;
        sum += (hits - counted) * hits / (double)(i + 1);
        counted = hits;
    }
    return hits ? sum / hits : NAN;
}

static void count_label_sets(Evaluation *evaluation, const Answers *answers) {
    int64_t samples = evaluation->samples, classes = answers->classes;
    Prediction *rankings = NEW(Prediction, (size_t)(classes * samples));
    for (int64_t i = 0; i < samples * classes; i++) {
        Prediction prediction = evaluation->predictions[i];
        bool has = answers->label_sets[answers_label(answers, i / classes) * classes + prediction.index];
        ClassMetrics *metrics = &evaluation->classes[prediction.index];
        metrics->samples += has;
        metrics->predicted += prediction.probability > 0.5F;
        metrics->correct += has && prediction.probability > 0.5F;
        rankings[prediction.index * samples + i / classes] = (Prediction){has, prediction.probability};
    }
    for (int64_t i = 0; i < classes; i++)
        evaluation->classes[i].average_precision = average_precision(rankings + i * samples, samples);
    free(rankings);
}

static double share(int64_t part, int64_t whole) { return whole ? (double)part / (double)whole : 0; }

void evaluation_add_classes(Evaluation *evaluation, const Answers *answers) {
    evaluation->class_count = answers->classes;
    for (int64_t i = 0; i < evaluation->samples; i++) {
        int32_t predicted = evaluation->predictions[i * evaluation->top].index;
        if (predicted >= evaluation->class_count) evaluation->class_count = predicted + 1;
    }
    evaluation->classes = NEW(ClassMetrics, (size_t)evaluation->class_count);
    if (answers->label_sets) count_label_sets(evaluation, answers);
    else count_single_labels(evaluation, answers);

    double sum = 0, present = 0;
    for (ClassMetrics *one = evaluation->classes; one < evaluation->classes + evaluation->class_count; one++) {
        one->precision = share(one->correct, one->predicted);
        one->recall = share(one->correct, one->samples);
        one->f1 = share(2 * one->correct, one->predicted + one->samples);
        if (!answers->label_sets) one->average_precision = NAN;
        if (one->samples) sum += answers->label_sets ? one->average_precision : one->recall, present++;
    }
    if (!present) return;
    if (answers->label_sets) evaluation->mean_average_precision = sum / present;
    else evaluation->balanced_accuracy = sum / present;
}

double evaluation_merit(const Evaluation *evaluation) {
    return isnan(evaluation->balanced_accuracy) ? evaluation->mean_average_precision : evaluation->balanced_accuracy;
}
