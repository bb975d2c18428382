/* Prologues in the cases of any family. */
#pragma once

#include "cu/prologue.h"
#include "tests/cu/naive.h"
#include "tests/cu/trial.h"

/* Takes the tensors that `words` name: one of norm, norm_relu, norm_silu and norm_hardswish, and then norm_partner,
 * norm_gates, norm_pitch, short and empty. */
Prologue trial_prologue(Trial *trial, Shape shape, const char *words);

/* The tensor that it reads. */
void *trial_prologue_input(Trial *trial, Shape shape, const Prologue *prologue);

/* Only a smooth function makes its values inexact. */
double prologue_tolerance(const Trial *trial, const Prologue *prologue);

double naive_load(const void *tensor, const Prologue *prologue, Precision precision, Shape shape, Index at);
